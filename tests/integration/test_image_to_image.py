"""A model that gives a picture, from pairs in one folder to what the bundle, `edgekiln run` and the report show."""

import base64
import io
import json
import re
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from kit import models
from kit.bundles import laid_out, members, predicted
from kit.project import Project
from kit.restoring import noisy, save, scene
from toolchain.data.workers.tensor_file import TensorFile

BUNDLE = "models-0.0.0-onnx-int8"
MODELS = """
[datasets]
pairs = { source = "pairs", labels = "pairs" }

[models.upscale]
source = "upscale.onnx"
task = "image_to_image"
calibration = "pairs"
input.preset = "unit"
quantize.effort = "fast"
"""


def upscaler():
    """Smooths a gray picture, and doubles its size. Its output is from 0 to 255, though its input is not."""
    taps = np.array([[0.4, 0.4, 0.2], [0.2, 0.4, 0.4]])
    weights = 255 * np.array([np.outer(down, across) for down in taps for across in taps])[:, None]
    nodes = [
        ("Pad", "x pads", "padded", {"mode": "reflect"}),
        ("Conv", "padded w", "phases"),
        ("DepthToSpace", "phases", "y", {"blocksize": 2}),
    ]
    return models.graph(nodes, {"x": [1, 1, 48, 48]}, {"y": [1, 1, 96, 96]}, {"w": weights, "pads": [0, 0, 1, 1] * 2})


def luma(path):
    return np.asarray(Image.open(path).convert("L"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("store"))
    for number, (width, height) in enumerate([(700, 30), (40, 20)] * 2 + [(60, 50)] * 32):
        small = scene(number, width, height)
        save(cv2.resize(small, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), project / f"pairs/{number:04}.png")
        save(noisy(small, number, deviation=25), project / f"pairs/{number:04}x2.png")
    models.save(upscaler(), project / "upscale.onnx")
    project.outcome = project.write("models.toml", MODELS).doit("build")
    return project


def test_the_gate_and_the_reports_are_in_decibels(built):
    (result,) = built.results().values()
    assert (result["status"], result["metric"], result["unit"], result["max_drop"]) == ("passed", "psnr", "dB", 0.3)
    assert result["reference"] > result["details"]["psnr_of_resizing"]["value"] + 3
    card = members(built, BUNDLE)["README.md"].decode()
    reports = [(built / f"artifacts/report.{ending}").read_text() for ending in ("md", "html")]
    for text in (built.outcome.text, card, *reports):
        assert f"{result['value']:.2f} dB" in text
    assert "tiles of 48 x 48 that share 12 pixels" in card


def test_calibration_takes_one_tile_of_each_picture(built):
    stored = TensorFile(built.stored("samples:upscale:pairs/calibration", "samples.bin"))
    assert {each.runs for each in stored.cuts} == {1}


def test_the_bundle_and_run_write_the_same_output(built, tmp_path):
    bundle = laid_out(members(built, BUNDLE), tmp_path / "bundle")
    image = built / "pairs/0000x2.png"
    (answers,) = predicted([sys.executable, "-I"], bundle, "upscale", [image], "--draw", tmp_path / "large.png")
    assert answers == [{"image": {"width": 1400, "height": 60}}]
    large = cv2.imread(str(tmp_path / "large.png"))
    target = luma(built / "pairs/0000.png")
    resized = cv2.resize(luma(image), (1400, 60), interpolation=cv2.INTER_CUBIC)
    assert cv2.PSNR(luma(tmp_path / "large.png"), target) > cv2.PSNR(resized, target) + 3

    (shown,) = json.loads(built.edgekiln("run", "upscale", image, "--json").splitlines()[-1])
    np.testing.assert_array_equal(cv2.imread(str(built / shown["output"])), large)
    assert Image.open(built / shown["picture"]).width > 3 * 1400


def test_the_report_shows_both_outputs(built):
    page = (built / "artifacts/report-private.html").read_text()
    pictures = [Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall('jpeg;base64,([^"]+)', page)]
    assert pictures and {each.size for each in pictures} <= {(246, 100), (166, 40), (406, 60)}
    assert "The output of the float model" in page
