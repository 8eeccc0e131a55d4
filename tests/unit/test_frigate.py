"""Detectors fitted to Frigate. Frigate itself is not here: these tests read the outputs as its sources do."""

import json
import zipfile

import numpy as np
import pytest
import yaml

from kit import models, yolo
from kit.frigate import CENTRE, FEED, LABEL, LEVELS, SSD, TABLES, assert_found
from tests.unit.test_decoders import reader
from toolchain.errors import BuildError
from toolchain.integrations.frigate.detectors import form_for
from toolchain.integrations.frigate.requests import Cut, WriteBlock
from toolchain.integrations.frigate.workers.block import write_block
from toolchain.integrations.frigate.workers.cuts import fit
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.files import ModelFiles


def cut(out, model, form, decoder):
    folder = out.parent / "work"
    picture = Picture(64, 64, "rgb", "stretch", 1, "bilinear", False, "center", 0)
    image = Input("image", [1, 3, 64, 64], "float32", False, picture, 1 / 255)
    Contract([image], [Output("output", [], "float32")]).write(folder / "contract.json")
    files = ModelFiles({"model.onnx": models.save(model, folder / "m.onnx"), "contract.json": folder / "contract.json"})
    fit(out, Cut(model=files, form=form, decoder=decoder))
    return Session(out / "model.onnx")(FEED)


@pytest.mark.parametrize(
    ("model", "decoder", "form", "shapes"),
    [
        (yolo.yolox(), "yolox", "maps", [[1, 8, side, side] for side in (8, 4, 2)]),
        (yolo.yolov5(), "yolov5", "table", [[1, 84, 7]]),
        (yolo.yolov8(), "yolov8", "table", [[1, 7, 84]]),
        (yolo.yolov8(in_pixels=False), "yolo11", "table", [[1, 7, 84]]),
        (yolo.yolov8(), "yolov8", "levels", LEVELS),
        (yolo.yolov8(classes=64), "yolov8", "levels", [[1, 64, *shape[2:]] for shape in LEVELS]),
        (yolo.yolov8(in_pixels=False), "yolov8", "distributions", [[1, 84, 64], [1, 84, 3]]),
    ],
)
def test_each_cut_has_frigates_shapes_and_gives_the_same_boxes(out, model, decoder, form, shapes):
    outputs = cut(out, model, form, decoder)
    assert [list(each.shape) for each in outputs.values()] == shapes
    assert [each.shape for each in Contract.read(out / "contract.json").outputs] == shapes
    whole = Session(out / "tail.onnx")(outputs) if (out / "tail.onnx").exists() else outputs
    decode = reader(decoder, size=(64, 64), min_score=0.01).decode  # one head reads both, as in the gate
    expected = decode(Session(model)(FEED))
    np.testing.assert_allclose(decode(whole), expected, atol=1e-3)
    if form == "table":
        assert_found(*outputs.values())
    if form == "distributions":  # logits, in rows that count across each grid, from the finest
        cell = 80 + 2 * (CENTRE[1] // 32) + CENTRE[0] // 32
        assert np.argwhere(outputs["class_logits"][0] > 0).tolist() == [[cell, LABEL]]


@pytest.mark.parametrize(
    ("model", "form", "why"),
    [
        (yolo.yolov8(centre=0), "levels", "decodes its maps in another way"),
        (yolo.yolox(), "levels", "not made from maps of the shapes"),
        (yolo.yolov8(), "maps", "not made from maps of the shapes"),
        (models.classifier((1, 3, 64, 64)), "table", "one table of candidates"),
    ],
)
def test_a_model_that_frigate_would_misread_is_not_cut(out, model, form, why):
    with pytest.raises(BuildError, match=why):
        cut(out, model, form, "yolov8")


def artifact(shapes, dtype="float32", layout="NCHW", size=(64, 64), rule=(), **more):
    image = {"width": size[0], "height": size[1], "color": "rgb"}
    image |= {"resize": "stretch", "interpolation": "bilinear", "antialias": False}
    normalization = {"scale": 1 / 255, "mean": [0] * 3, "std": [1] * 3, "baked_in": dtype == "uint8"} | dict(rule)
    shape = [1, 3, size[1], size[0]] if layout == "NCHW" else [1, size[1], size[0], 3]
    spec = {"name": "image", "shape": shape, "dtype": dtype, "layout": layout}
    spec |= {"image": image, "normalization": normalization}
    spec |= {"quantization": more.pop("grid")} if "grid" in more else {}
    outputs = [{"name": f"y{at}", "shape": each, "dtype": "float32"} for at, each in enumerate(shapes)]
    about = {
        "runtime": {"name": "any", "version": "2.1.0", **more.pop("runtime", {})},
        "precision": "int8",
        "float_mac_share": 0,
    }
    return {"file": "yolo.bin", "inputs": [spec], "outputs": outputs, **about, **more}


def block(out, described, detector, form, labels="2 wheeler\ncar\ndog\n"):
    folder = out.parent / "work"
    for name, text in (("artifact.json", json.dumps(described)), ("file", "compiled"), ("labels", labels or "")):
        (folder / name).write_text(text)
    compiled = {"artifact.json": folder / "artifact.json", "dist/yolo.bin": folder / "file"}
    names = labels and folder / "labels"
    write_block(out, WriteBlock(compiled=compiled, labels=names, name="yolo", detector=detector, form=form))
    return yaml.safe_load((out / "dist/frigate/model.yml").read_text())["model"]


INT8 = {"dtype": "int8", "layout": "NHWC", "grid": {"scale": 1 / 255, "zero_point": -128}}


@pytest.mark.parametrize(
    ("described", "detector", "form", "expected"),
    [
        (artifact([[1, 84, 8]], rule={"scale": 1}), "onnx", "rows", ("yolox", "nchw", "float_denorm")),
        (artifact(TABLES, **INT8), "edgetpu", "distributions", ("yolo-generic", "nhwc", "int")),
        (artifact(SSD, "uint8", "NHWC"), "edgetpu", "detections", ("ssd", "nhwc", "int")),
        (artifact(LEVELS), "memryx", "levels", ("yolo-generic", "nchw", "float")),
    ],
)
def test_the_block_for_each_detector(out, described, detector, form, expected):
    written = block(out, described, detector, form)
    assert (written["model_type"], written["input_tensor"], written["input_dtype"]) == expected
    assert (out / "dist/frigate/labelmap.txt").read_text() == "0 2 wheeler\n1 car\n2 dog\n"
    if detector == "memryx":
        assert written["path"] == "/config/model_cache/yolo/frigate/yolo.zip"
        assert zipfile.ZipFile(out / "dist/frigate/yolo.zip").read("yolo.bin") == b"compiled"


@pytest.mark.parametrize(
    ("described", "detector", "form", "why"),
    [
        (artifact([[1, 7, 84]], rule={"mean": [0.5] * 3}), "onnx", "table", "applies no `mean` or `std`"),
        (
            artifact(TABLES, **INT8 | {"grid": {"scale": 0.005, "zero_point": -128}}),
            "edgetpu",
            "distributions",
            "feeds",
        ),
        (artifact([[1, 4, 84], [1, 3, 84]]), "onnx", "table", "it reads outputs of the shapes"),
        (artifact(SSD[::-1], "uint8", "NHWC"), "edgetpu", "detections", "it reads outputs of the shapes"),
        (artifact([[1, 84, 64], [1, 84, 1]], **INT8), "edgetpu", "distributions", "fails with 1 classes"),
        (artifact(LEVELS, holds=["yolo", "other"]), "memryx", "levels", "one whole model from one file"),
        (artifact(LEVELS, host_post="post.onnx"), "memryx", "levels", "one whole model from one file"),
        (artifact([[1, n, s // 2, s] for _, n, s, _ in LEVELS], size=(64, 32)), "memryx", "levels", "square"),
        (artifact([[1, 7, 84]], runtime={"chip": "rv1106", "version": "2.3.2"}), "rknn", "table", "rv1106"),
        (artifact([[1, 7, 84]], runtime={"chip": "rk3588", "version": "2.5.0"}), "rknn", "table", 'toolkit = "2.3.2"'),
        (artifact(LEVELS, runtime={"version": "2.2.0"}), "memryx", "levels", "Compile it with SDK 2.1"),
    ],
)
def test_a_contract_that_frigate_would_misread_is_refused(out, described, detector, form, why):
    with pytest.raises(BuildError, match=why):
        block(out, described, detector, form)


@pytest.mark.parametrize(
    ("described", "detector", "form", "counted"),
    [
        (artifact([[1, 84, 2100]]), "onnx", "table", "80 classes"),
        (artifact([[1, 7, 84]]), "onnx", "table", "3 classes"),
        (artifact(SSD, "uint8", "NHWC"), "edgetpu", "detections", "classes"),
    ],
)
def test_class_names_are_never_assumed(out, described, detector, form, counted):
    with pytest.raises(BuildError, match=f"needs the names of the {counted} of yolo"):
        block(out, described, detector, form, None)


@pytest.mark.parametrize(
    ("logits", "why"),
    [({"dtype": "uint8"}, "as 100%"), ({"dtype": "int8", "quantization": {"scale": 0.1, "zero_point": -5}}, "wrap")],
)
def test_scores_that_frigates_byte_arithmetic_would_wrap_are_refused(out, logits, why):
    described = artifact(TABLES, **INT8)
    described["outputs"][1] |= logits
    with pytest.raises(BuildError, match=why):
        block(out, described, "edgetpu", "distributions")


def test_columns_that_are_no_classes_and_finished_boxes_are_refused(out):
    with pytest.raises(BuildError, match="would read 52 classes from yolo, which has 3 names"):
        block(out, artifact([[1, 56, 84]]), "onnx", "table")
    with pytest.raises(BuildError, match="end2end=False"):
        form_for("rknn", "yolo", "detection", "end2end")


def test_the_block_says_what_differs_from_frigates_own_models(out):
    block(out, artifact([[1, 7, 84]]), "onnx", "table", "car\ntruck\nbus\n")
    text = (out / "dist/frigate/model.yml").read_text()
    assert "use the float32 bundle" in text and "track `truck` and `bus`" in text and "0.17 and 0.18" in text
