"""Every way of running samples digests large outputs, past a tail, and scores as the whole outputs do."""

import numpy as np
import pytest

from kit import models
from kit.project import VALIDATING
from toolchain.data.workers.tensor_file import TensorFile

PROJECT = """
datasets.cal.source = "cal"
datasets.val.source = "val"
targets.tvm.boards = ["host", "rk3399"]
devices.here = { address = "local", runs = "onnx" }
[models.net]
source = "net.onnx"
task = "segmentation"
cut = ["doubled"]
calibration = "cal"
validation = "val"
targets = ["onnx", "litert", "tvm"]
input.preset = "unit"
quantize.recover = false
"""


def test_litert_tvm_its_emulator_and_a_device_store_digests(colours):
    nodes = [("Conv", "image w", "doubled"), ("Neg", "doubled", "maps")]  # without its tail, every pixel would be wrong
    shape = [1, 3, 192, 192]
    weights = {"w": -2 * np.eye(3).reshape(3, 3, 1, 1)}
    models.save(models.graph(nodes, {"image": shape}, {"maps": shape}, weights), colours / "net.onnx")
    steps = colours.write("models.toml", PROJECT).doit("validate").steps

    runs = [task for task in steps if task.startswith("infer:")]
    stored = [TensorFile(colours.stored(task, "outputs.bin")) for task in runs]
    assert [(len(each), len(list(each.appendix()))) for each in stored] == [(4, VALIDATING)] * 4
    assert [each["value"] for each in colours.results().values()] == pytest.approx([1] * 4, abs=0.02)
