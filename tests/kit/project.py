import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from kit import models
from kit.warm.session import can_fork_with
from toolchain.engine.checksums import read_sealed
from toolchain.engine.environments import HOST
from toolchain.engine.execution.installer import install
from toolchain.engine.sandbox import Sandbox
from toolchain.engine.store.local import LAYOUT, Store
from toolchain.engine.store.receipts import Receipts

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
HASHES = "artifacts/.state/hashes.json"

VALIDATING = 27  # images of the colours project, which is about the fewest that decide a gate
# In place of '["onnx"]'. Unless a precision is named, most tiny models are released in float16.
RKNN_INT8 = '["rknn"]\nrknn.precision = "int8"'
COLOURS = """\
[project]
name = "colours"
version = "1.0"

[datasets.cal]
source = "cal"

[datasets.val]
source = "val"
labels = "labels.csv"

[models.net]
source = "net.onnx"
task = "classification"
calibration = "cal"
validation = "val"
targets = ["onnx"]

[models.net.input]
preset = "unit"
"""


class Silent:
    def say(self, text):
        pass

    def progress(self, *_):
        pass


@dataclass
class Outcome:
    code: int
    text: str
    steps: dict

    def having(self, status):
        return {task for task, step in self.steps.items() if step["status"] == status}

    @property
    def built(self):
        return self.having("built")


def colour_image(label, seed, size=(40, 30)):
    pixels = np.random.default_rng(seed).integers(0, 120, (size[1], size[0], 3))
    pixels[..., label] += 100 + seed % 30
    return Image.fromarray(pixels.astype(np.uint8))


class Project:
    session = None  # of kit.warm, while pytest runs

    def __init__(self, root, store):
        self.root = root
        self.store = store
        self.is_cold = False
        self.replays = True
        self.variables = {"EDGEKILN_CACHE": str(store)}
        root.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / "dodo.py", root)

    def __truediv__(self, name):
        return self.root / name

    def with_colours(self):
        models.save(models.classifier(), self / "net.onnx")
        for folder, first, count in (("cal", 0, 12), ("val", 100, VALIDATING)):
            (self / folder).mkdir()
            for number in range(count):
                colour_image(number % 3, first + number).save(self / folder / f"{number:02}.bmp")
        rows = (f"{number:02}.bmp,{number % 3}\n" for number in range(VALIDATING))
        self.write("labels.csv", "file,label\n" + "".join(rows))
        return self.write("models.toml", COLOURS)

    def cold(self):
        """Makes each command start its own interpreter and its own workers, as a user's does."""
        self.is_cold = True
        return self

    def without_replays(self):
        """Makes each step that the build finds stale really run, as a test of equal bytes needs."""
        self.replays = False
        return self

    def warmed_by(self, other):
        """Takes another project's store and its hashes, so that equal steps need not run again."""
        shutil.copytree(other.store, self.store, dirs_exist_ok=True)
        return self.with_hashes_of(other)

    def with_hashes_of(self, other):
        """Takes what another project remembers of our code, which a cold build would take seconds to parse."""
        (self / HASHES).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(other / HASHES, self / HASHES)
        return self

    def copy_to(self, folder):
        shutil.copytree(self.root, folder / "project")
        shutil.copytree(self.store, folder / "store")
        copy = Project(folder / "project", folder / "store")
        copy.is_cold = self.is_cold
        copy.replays = self.replays
        return copy

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(text)
        return self

    def edit(self, old, new, name="models.toml"):
        text = (self / name).read_text()
        assert old in text
        return self.write(name, text.replace(old, new))

    def append(self, text):
        return self.write("models.toml", (self / "models.toml").read_text() + text + "\n")

    def start(self, *arguments, program="doit"):
        """Starts a command as a user does, for a test that signals it or runs others beside it."""
        return subprocess.Popen(
            [BIN / program, *arguments],
            cwd=self.root,
            env=os.environ | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def finish(self, process):
        text, _ = process.communicate(timeout=1500)
        return self._outcome(process.returncode, text)

    def attempt(self, *arguments, program="doit"):
        """Runs a command to its end, whether it succeeds or fails."""
        is_ours = program in ("doit", "edgekiln", "python")
        if self.session is None or self.is_cold or not is_ours or not can_fork_with(self.variables):
            return self.finish(self.start(*arguments, program=program))
        command = [BIN / program, *arguments]
        variables = os.environ | self.variables
        code, text = self.session.run(command, folder=self.root, variables=variables, replays=self.replays)
        return self._outcome(code, text)

    def _outcome(self, code, text):
        assert "Traceback" not in text, text
        record = self / "artifacts/last-run.json"
        steps = json.loads(record.read_text())["steps"] if record.exists() else []
        return Outcome(code, text, {step["task"]: step for step in steps})

    def doit(self, *arguments, ok=True, program="doit"):
        outcome = self.attempt(*arguments, program=program)
        assert (outcome.code == 0) == ok, outcome.text
        return outcome

    def edgekiln(self, *arguments, ok=True):
        return self.doit(*arguments, ok=ok, program="edgekiln").text

    def inspect(self, source):
        text = self.edgekiln("inspect", str(source), "--json")
        return json.loads(text[text.index("{\n") :])

    def results(self):
        report = json.loads((self / "artifacts/report.json").read_text())
        return {(each["model"], each["variant"]): each for each in report["results"]}

    def stored(self, task, name):
        """A file that a step keeps in the store, and not in artifacts/."""
        receipt = Receipts(self / "artifacts/.state/receipts").get(task)
        store = Store(self.store)
        return store.blob(read_sealed(self.store / LAYOUT / "results" / f"{receipt.key}.json")["files"][name])

    def bundles(self):
        return sorted(path.name for path in (self / "artifacts/release").glob("*"))


def python_of(environment):
    """A toolchain's interpreter, for making test models with the real framework."""
    assert environment is not HOST
    install(environment, Sandbox(), Silent())
    return environment.python


def overwrite_unnoticed(path, data):
    """New content with the same size and mtime, which is all that make and doit look at."""
    before = path.stat()
    assert len(data) == before.st_size and data != path.read_bytes()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
