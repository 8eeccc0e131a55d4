"""A line that is longer than the input is read whole: by the gate, `edgekiln run` and the bundle alike."""

import json
import random
import sys

import numpy as np
import pytest
from PIL import Image

from kit import models
from kit.bundles import laid_out, members, predicted
from kit.project import Project
from toolchain.data.workers.tensor_file import TensorFile

LETTERS = "abcde"
UNUSED = 9000  # further classes, which make the outputs so large that they are stored as digests
MODELS = """
[datasets]
lines = { source = "lines", labels = "labels.txt" }

[models.reader]
source = "reader.onnx"
task = "text_recognition"
decode.alphabet = "keys.txt"
validation = "lines"
input = { preset = "raw", resize = "line", pad = 0 }
gate.allow_undecided = true

[targets.onnx]
precision = "float32"
"""


def stripes(text):
    """Draws each letter as a stripe of its own gray, with a black one after it."""
    grays = [gray for letter in text for gray in (40 * (LETTERS.index(letter) + 1), 0)]
    return Image.fromarray(np.tile(np.repeat(np.uint8(grays), 16), (16, 1)))


def stripe_reader():
    """Reads three stripes at a time, in 12 steps. A class's logit falls with the distance from its gray."""
    grays = np.array([*range(0, 240, 40), *[-400] * UNUSED], float)
    nodes = [
        ("AveragePool", "x", "pooled", {"kernel_shape": [16, 8], "strides": [16, 8]}),
        ("Reshape", "pooled column", "steps"),
        ("MatMul", "steps slopes", "scaled"),
        ("Add", "scaled offsets", "logits"),
        ("Softmax", "logits", "y", {"axis": -1}),
    ]
    constants = {"column": [1, 12, 1], "slopes": grays[None] / 50, "offsets": -(grays**2) / 100}
    return models.graph(nodes, {"x": [1, 1, 16, 96]}, {"y": [1, 12, len(grays)]}, constants)


@pytest.fixture(scope="module")
def texts():
    dice = random.Random(0)
    return ["".join(dice.choices(LETTERS, k=length)) for length in (20, 2, 3, 40, *range(4, 24))]


@pytest.fixture(scope="module")
def built(tmp_path_factory, texts):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("store"))
    (project / "lines").mkdir()
    for number, text in enumerate(texts):
        stripes(text).save(project / f"lines/{number:02}.png")
    models.save(stripe_reader(), project / "reader.onnx")
    project.write("labels.txt", "".join(f"{number:02}.png\t{text}\n" for number, text in enumerate(texts)))
    project.write("keys.txt", "\n".join([*LETTERS, *(chr(0x4E00 + each) for each in range(UNUSED))]))
    project.write("models.toml", MODELS).doit("build")
    return project


def test_the_gate_reads_every_line_whole(built):
    (result,) = built.results().values()
    assert (result["status"], result["reference"], result["value"]) == ("passed", 1, 1)
    stored = TensorFile(built.stored("reference:reader:lines", "outputs.bin"))
    assert stored.has_appendix
    assert [each.runs for each in stored.cuts[:4]] == [10, 1, 1, 20]


def test_the_bundle_and_run_read_what_the_gate_read(built, texts, tmp_path):
    bundle = laid_out(members(built, "models-0.0.0-onnx-float32"), tmp_path / "bundle")
    found = predicted([sys.executable, "-I"], bundle, "reader", sorted(built.root.glob("lines/*")))
    assert [answer["text"] for (answer,) in found] == texts
    assert "windows that share 32 pixels" in (bundle / "README.md").read_text()

    shown = json.loads(built.edgekiln("run", "reader", "lines/03.png", "lines/01.png", "--json").splitlines()[-1])
    assert [each["answers"][0]["text"] for each in shown] == [texts[1], texts[3]]
    assert [each["float"][0]["text"] for each in shown] == [texts[1], texts[3]]
