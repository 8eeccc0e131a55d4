"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
DOIT = [Path(sys.executable).with_name("doit"), "-f", REPOSITORY / "dodo.py", "-d", "."]
UNWANTED = ("PYTHONDONTWRITEBYTECODE", "EDGEKILN_REMOTE_CACHE", "EDGEKILN_CLUSTER")


class Cost(NamedTuple):
    cpu: float  # seconds, of the command and all that it started
    wall: float

    def __str__(self):
        return f"{self.cpu:6.2f} CPU s, {self.wall:6.2f} s"


def cost(command, folder, **variables):
    """Runs a command, which must succeed."""
    inherited = {name: value for name, value in os.environ.items() if name not in UNWANTED}
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=inherited | variables, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read().decode(errors="replace")[-4000:])
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started)


class Checkout(NamedTuple):
    """A checkout of edgekiln. Any other than this one runs in this one's Python, with its own toolchains."""

    root: Path

    def prepare(self, *toolchains):
        """Installs its toolchains and compiles its bytecode, so that no timing is charged for either."""
        compiling = ["-m", "compileall", "-q", "-f", "--invalidation-mode", "checked-hash", "toolchain"]
        cost([sys.executable, *compiling], self.root)
        installing = [Path(sys.executable).with_name("edgekiln"), "doctor", "--install", *toolchains]
        cost(installing, self.root, PYTHONPATH=str(self.root))

    def doit(self, folder, *arguments, **variables):
        """Runs its doit on the project in a folder, with a store in that folder."""
        command = [DOIT[0], "-f", self.root / "dodo.py", "-d", ".", *arguments]
        return cost(command, folder, PYTHONPATH=str(self.root), EDGEKILN_CACHE=str(folder / "store"), **variables)


THIS = Checkout(REPOSITORY)


def add_beside_option(parser):
    def checkout(text):
        root = Path(text).resolve()
        if not (root / "toolchain/tasks.py").is_file():
            parser.error(f"{text} is not a checkout of edgekiln")
        return Checkout(root)

    parser.add_argument("--beside", type=checkout, metavar="CHECKOUT", help="also time this other checkout")


def print_beside(ours, theirs):
    print(f"The other checkout:     {theirs}   This one takes {ours.cpu / theirs.cpu:.2f} of that CPU time")


def total(costs):
    return Cost(*map(sum, zip(*costs, strict=True)))


def medians(measures, rounds):
    """Interleaved, so that a change in the machine's load reaches them all alike."""
    costs = zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in costs]
