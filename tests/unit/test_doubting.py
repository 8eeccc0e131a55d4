"""The float model is doubted on every build: with labels by other feedings, and without by moving the image."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from kit import models
from toolchain.data import listing
from toolchain.data.requests import CheckImages, MakeSamples
from toolchain.data.workers.inventory import check_images
from toolchain.data.workers.samples import make_samples
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.files import EvalFiles, FileSet
from toolchain.records.reading import Scoring
from toolchain.records.score import Examined
from toolchain.validate.requests import DoubtFloatModel, RunOnnx
from toolchain.validate.workers.doubting import doubt_float_model
from toolchain.validate.workers.infer import run_onnx

SIDE = 64


def doubt_of(folder, model, images, *, task, labels=None, decoder=None, color="rgb", resize="stretch", scale=1 / 255):
    (folder / "images").mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"images/{number:03}.bmp")
    files = listing.usable(listing.walk(folder / "images"), "", anything=False)
    check_images(folder, CheckImages(image=files))
    picture = Picture(SIDE, SIDE, color, resize, 0.875, "bilinear", False, "center", 0)
    spec = Input("image", [1, 3, SIDE, SIDE], "float32", False, picture, scale, (0.0,) * 3, (1.0,) * 3)
    Contract([spec], [Output("y", [1], "float32")]).save(folder)
    make_samples(folder, MakeSamples(image=files, index=folder / "index.json", inputs=[spec]))
    onnx = models.save(model, folder / "model.onnx")
    run_onnx(folder, RunOnnx(model=onnx, contract=folder / "contract.json", samples=folder / "samples.bin"))
    (folder / "outputs.bin").rename(folder / "reference.bin")
    if labels:
        (folder / "labels.json").write_text(json.dumps({"labels": labels}))
    kind = installed_kinds()[task]
    request = DoubtFloatModel(
        data=EvalFiles({path.name: path for path in folder.iterdir()}),
        model=FileSet({"model.onnx": onnx}),
        samples=folder / "samples.bin",
        images=files if labels else {},
        scoring=Scoring(reading_of(task, decoder), Symbol(kind.metric)),
        movement=kind.movement and Symbol(kind.movement),
    )
    doubt_float_model(folder, request)
    return Examined.read(folder / Examined.FILE).doubt


def classifier():
    """Names red or green where it fills the top rows brightly, and else gives class 2. Blue passes for half a red."""
    rows = np.zeros((SIDE, SIDE))
    rows[:8] = 1 / (8 * SIDE)
    weights = np.array([[1, -1, 0.5], [-1, 1, 0], [0, 0, 0]])[:, :, None, None] * rows
    nodes = [("Conv", "image w b", "scores"), ("Flatten", "scores", "y")]
    return models.graph(nodes, {"image": [1, 3, SIDE, SIDE]}, {"y": [1, 3]}, {"w": 10 * weights, "b": [0.0, 0, 3]})


def tinted(count=60):
    random = np.random.default_rng(0)
    labels = [number % 3 for number in range(count)]
    images = random.integers(0, 20, (count, SIDE, SIDE, 3), np.uint8)
    for pixels, label in zip(images, labels, strict=True):
        pixels[..., label % 2] += random.integers(110, 230, dtype=np.uint8) if label < 2 else 10
    return [pixels[: SIDE // 2] if number % 2 else pixels for number, pixels in enumerate(images)], labels


def test_a_model_that_is_fed_rightly_is_not_doubted(out):
    images, labels = tinted()
    assert doubt_of(out, classifier(), images, labels=labels, task="classification") is None


@pytest.mark.parametrize(
    ("wrong", "cure"),
    [
        ({"color": "bgr"}, '`color = "rgb"`'),
        ({"scale": 1.0}, "`scale = 0.00392156863, mean = 0.0, std = 1.0`"),
        ({"resize": "letterbox"}, '`resize = "stretch"`'),
    ],
)
def test_a_model_far_above_chance_is_doubted_if_another_feeding_is_clearly_better(out, wrong, cure):
    images, labels = tinted()
    doubt = doubt_of(out, classifier(), images, labels=labels, task="classification", **wrong)
    assert doubt.reason == "The float model does clearly better when it is fed otherwise."
    assert doubt.causes[0].startswith(f"With {cure} in its `input` table, it scores 1.000 on 48 samples, not 0.")


def test_one_sample_that_another_feeding_would_win_is_no_reason_for_doubt(out):
    images, labels = tinted(count=30)
    images[0][:] = (0, 0, 90)  # labelled red
    assert doubt_of(out, classifier(), images, labels=labels, task="classification") is None


def detector(boxes):
    """Scores each cell of 16 pixels by its brightness, and gives it one of these boxes. The rows are `end2end`'s."""
    nodes = [
        ("Conv", "image w b", "logits", {"strides": [16, 16]}),
        ("Sigmoid", "logits", "cells"),
        ("Reshape", "cells shape", "scores"),
        ("Concat", "boxes scores classes", "y", {"axis": 2}),
    ]
    constants = {
        "w": np.full((1, 3, 16, 16), 20 / 768),
        "b": [-10.0],
        "shape": [1, 16, 1],
        "boxes": boxes[None],
        "classes": np.zeros((1, 16, 1)),
    }
    return models.graph(nodes, {"image": [1, 3, SIDE, SIDE]}, {"y": [1, 16, 6]}, constants)


CORNERS = 16.0 * np.indices((4, 4))[::-1].reshape(2, -1).T
CELLS = np.hstack([CORNERS + 2, CORNERS + 14])


@pytest.mark.parametrize(
    ("boxes", "is_doubted"),
    [
        (CELLS, False),
        (CELLS[:, [1, 0, 3, 2]], True),  # x for y
        (CELLS / 16, True),  # in cells
        (CELLS / 2, True),  # with the wrong stride
        (np.hstack([CORNERS / 2, CORNERS * 1.5 + 8]), True),  # corners read as a centre and a size
    ],
)
def test_without_labels_boxes_must_move_with_the_image(out, boxes, is_doubted):
    random = np.random.default_rng(0)
    images = random.integers(0, 40, (20, SIDE, SIDE, 3), np.uint8)
    for pixels in images:
        left, top = 16 * random.integers(4, size=2)
        pixels[top : top + 16, left : left + 16] = random.integers(200, 256)
    doubt = doubt_of(out, detector(boxes), images, task="detection", decoder="end2end")
    assert bool(doubt) == is_doubted
    assert not doubt or "move with it and keep their size" in doubt.reason


def test_a_doubt_that_nothing_explains_names_the_decoder_before_the_images(out):
    images = np.random.default_rng(0).integers(0, 40, (20, SIDE, SIDE, 3), np.uint8)
    model = detector(CELLS)
    (weights,) = (each for each in model.graph.initializer if each.name == "w")
    weights.CopyFrom(onnx.numpy_helper.from_array(np.zeros((1, 3, 16, 16), np.float32), "w"))
    (cause,) = doubt_of(out, model, images, task="detection", decoder="end2end").causes
    assert cause.index('`decoder = "end2end"`') < cause.index("Check the images")
