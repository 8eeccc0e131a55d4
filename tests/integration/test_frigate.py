"""Detectors fitted to Frigate. Frigate itself is not here: these tests read the outputs as its sources do."""

import json
import os
import subprocess

import onnxruntime
import pytest
import yaml

from kit import yolo
from kit.bundles import laid_out, members
from kit.frigate import FEED, LEVELS, TABLES, assert_found
from kit.project import python_of
from kit.standins import HERE, StandIn
from toolchain.sources.environments import TENSORFLOW

# These detectors find things only in whole cells of their coarsest grid, so their boxes do not move with the image.
COARSE = "gate.allow_weak_reference = true"


def test_yolox_for_rknn(project):
    yolo.with_detector(project, yolo.yolox(), "yolox", ["rknn"], f'{COARSE}\nrknn.precision = "int8"')
    outcome = project.append("frigate = true").doit("bundle")
    assert all("move with it" in line for line in outcome.text.splitlines() if line.startswith("warning"))
    assert all(each["value"] > 0.9 for each in project.results().values())
    files = members(project, "patches-1-rknn-rk3588")
    (model,) = json.loads(files["manifest.json"])["models"]
    assert [each["shape"] for each in model["outputs"]] == [[1, 8, side, side] for side in (8, 4, 2)]
    assert yaml.safe_load(files[model["frigate"]]) == {
        "model": {
            "path": "/config/model_cache/yolo/yolo.rknn",
            "labelmap_path": "/config/model_cache/yolo/frigate/labelmap.txt",
            "model_type": "yolox",
            "width": 64,
            "height": 64,
            "input_tensor": "nhwc",
            "input_pixel_format": "rgb",
            "input_dtype": "int",
        }
    }


def test_frigate_finds_the_patch_in_an_int8_file_from_the_block_alone(project):
    yolo.with_detector(project, yolo.yolov5(), "yolov5", ["onnx"], COARSE).append("frigate = true").doit("bundle")
    folder = project / "artifacts/yolo/onnx-int8"
    written = yaml.safe_load((folder / "frigate/model.yml").read_text())["model"]
    assert (written["model_type"], written["input_tensor"], written["input_dtype"]) == ("yolo-generic", "nchw", "float")
    session = onnxruntime.InferenceSession(folder / written["path"].removeprefix("/config/model_cache/yolo/"))
    assert_found(*session.run(None, FEED))


@pytest.mark.thorough
def test_one_yolov8_gets_a_cut_for_each_target(project, tmp_path):
    coral = StandIn(tmp_path / "coral", "edgetpu_compiler")
    memryx = StandIn(tmp_path / "memryx", "mx_nc")
    project.variables |= {"EDGEKILN_EDGETPU_COMPILER": str(coral.path), "EDGEKILN_MX_NC": str(memryx.path)}
    settings = f"{COARSE}\ngate.allow_unmeasured = true\nmemryx.allow_network = true"
    yolo.with_detector(project, yolo.yolov8(), "yolov8", ["edgetpu", "memryx"], settings)
    project.append("frigate = true").doit("build")
    assert project.results()["yolo", "edgetpu"]["value"] > 0.9
    for target, shapes, feeding, python, library in (
        ("edgetpu", TABLES, ("nhwc", "int"), python_of(TENSORFLOW), HERE / "coral"),
        ("memryx", LEVELS, ("nchw", "float"), memryx.folder / "python", ""),
    ):
        files = members(project, f"patches-1-{target}")
        (model,) = json.loads(files["manifest.json"])["models"]
        assert sorted(each["shape"] for each in model["outputs"]) == sorted(shapes)
        written = yaml.safe_load(files[model["frigate"]])["model"]
        assert (written["input_tensor"], written["input_dtype"]) == feeding
        assert written["path"].removeprefix("/config/model_cache/") in files
        assert ("tensorflow" in model["lineage"]["toolchains"]) == (target == "edgetpu")
        script = laid_out(files, tmp_path / "unpacked" / target) / "selftest.py"
        subprocess.run([python, script], env=os.environ | {"PYTHONPATH": str(library)}, check=True)


def test_a_classifier_is_refused_before_it_is_quantized(colours):
    outcome = colours.append("[release]\nfrigate = true").doit("quantize", ok=False)
    assert "Frigate's onnx detector cannot read net" in outcome.text
    assert not any(task.startswith("quantize") for task in outcome.built)
