"""Unpacked bundles without a build, whose models take sound, texts, arrays, several inputs or state."""

import json
import runpy
import sys

from kit.bundles import laid_out
from kit.plain_bundle import IMAGE
from toolchain.engine.files import copy_files
from toolchain.release.board_code import board_code

RUNTIME = """\
import time
import numpy as np

class Runtime:
    other_units = ("1", "2")

    def __init__(self, folder, artifact, unit=None):
        self.unit = unit

    def run(self, inputs):
        {work}

    def close(self):
        pass
"""
RATE = 100
SOUND = {"name": "sound", "dtype": "float32", "shape": [1, 10], "sound": {"rate": RATE, "window": 10, "hop": 8}}
STATE = {"name": "total", "dtype": "float32", "shape": [1, 1], "state": {"output": "next_total"}}
CLASSES = {"answers": "toolchain.kinds.classification.board.answers:best_classes", "settings": {"form": "SIGMOIDS"}}


def picture(name, **changes):
    return {"name": name, "dtype": "float32", "image": IMAGE | changes}


def array(name, *shape):
    return {"name": name, "dtype": "float32", "shape": list(shape)}


def fed_bundle(folder, *, inputs, outputs, work, files=None, **fields):
    """`work` is the line of Python that returns the outputs for a list of `inputs`. Its task is generic, unless set."""
    laid_out({"runtime.txt": RUNTIME.format(work=work).encode(), **(files or {})}, folder)
    code = board_code(folder / "runtime.txt", [])
    copy_files({name: code.pop(name) for name in ("predict.py", "selftest.py")}, folder)
    copy_files(code, folder / "_code")
    entry = {
        "name": "net",
        "task": "generic",
        "inputs": inputs,
        "outputs": outputs,
        "decoding": {"settings": {}},
        "self_test": {"tolerances": {each["name"]: 0.02 for each in outputs}},
        "files": [work],  # in place of their hashes
    }
    (folder / "manifest.json").write_text(json.dumps({"models": [entry | fields]}))
    return folder


def summing_bundle(folder, first_input=SOUND, **fields):
    """Its model adds the mean of each input to its state, which is its first output, and answers with the sum."""
    return fed_bundle(
        folder,
        inputs=[first_input, STATE],
        outputs=[array("next_total", 1, 1), array("sum", 1, 1)],
        work="time.sleep(0.0002); return [inputs[1] + inputs[0].mean()] * 2",
        **fields,
    )


def loudness_bundle(folder):
    """Its model gives the peak of each window, as the chance of the class `loud`."""
    return fed_bundle(
        folder,
        inputs=[SOUND],
        outputs=[array("peak", 1, 1)],
        work="return [np.abs(inputs[0]).max()]",
        files={"labels.txt": b"quiet\nloud\n"},
        labels="labels.txt",
        task="classification",
        decoding=CLASSES,
    )


def predicted(bundle, words, monkeypatch, capsys):
    """Runs predict.py, and returns its exit status or message, and what it printed to each stream."""
    script = str(bundle / "predict.py")
    monkeypatch.setattr(sys, "argv", [script, *words])
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as ended:
        return ended.code, *capsys.readouterr()
    raise AssertionError("predict.py did not exit")
