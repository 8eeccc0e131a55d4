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
    inherited = {name: value for name, value in os.environ.items() if name not in UNWANTED}
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=inherited | variables, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read().decode(errors="replace")[-4000:])
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started)


def total(costs):
    return Cost(*map(sum, zip(*costs, strict=True)))


def medians(measures, rounds):
    """Interleaved, so that a change in the machine's load reaches them all alike."""
    costs = zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in costs]
