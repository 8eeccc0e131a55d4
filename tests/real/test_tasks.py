"""Real models of the tasks beyond boxes and classes. The float scores are those of Ultralytics' own `val`."""

import re
import subprocess

import numpy as np
import pytest

from kit.project import python_of
from toolchain.board.decoding import sigmoid, softmax
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.workers.digest import Digest
from toolchain.sources.environments import TENSORFLOW

IN_FLOAT = 'targets.onnx.precision = "float32"'
ON_RKNN = 'models.net.targets = ["rknn"]'


def declared(project, corpus, file, task, images, labels, *more):
    lines = [
        f'datasets.cal.source = "{corpus}/coco/calibration"',
        f'datasets.val.source = "{corpus}/coco/{images}"',
        *([f'datasets.val.labels = "{corpus}/coco/{labels}"'] if labels else []),
        *(f'models.net.{key} = "{value}"' for key, value in (("source", f"{corpus}/models/{file}"), ("task", task))),
        'models.net.calibration = "cal"\nmodels.net.validation = "val"',
    ]
    return project.write("models.toml", "\n".join([*lines, *more]))


@pytest.mark.parametrize("target", [IN_FLOAT, pytest.param(ON_RKNN, marks=pytest.mark.thorough)])
@pytest.mark.parametrize(
    ("model", "metric", "expected"),
    [
        (("yolo11n-pose.onnx", "pose", "people/images", "people/labels"), "keypoint_map", 0.336),
        pytest.param(
            ("yolov8n-seg.onnx", "instance_segmentation", "validation/polygons-images.txt", "validation/polygons"),
            "mask_map",
            0.288,
            marks=pytest.mark.thorough,
        ),
    ],
    ids=["pose", "masks"],
)
def test_keypoints_and_masks_need_no_setting(project, corpus, model, metric, expected, target):
    declared(project, corpus, *model, target).doit("build")
    (result,) = project.results().values()
    assert (result["metric"], result["status"]) == (metric, "passed")
    assert result["reference"] == pytest.approx(expected, abs=0.005)


@pytest.mark.thorough
def test_yunet_with_its_landmarks(project, corpus):
    more = ON_RKNN, 'models.net.input.preset = "yolox"'
    declared(project, corpus, "yunet_n_320_320.onnx", "pose", "validation/images", None, *more).doit("build")
    assert project.results()["net", "rknn-rk3588"]["value"] > 0.95


@pytest.mark.thorough
def test_detr_from_the_hub_sees_the_cat(project, corpus):
    images = corpus / "coco/people/images"
    project.edgekiln(
        "init", "hf://facebook/detr-resnet-50", "--data", str(images), "--size", "320x320", "--name", "detr"
    )
    text = project.append('[targets.onnx]\nprecision = "float32"').edgekiln("run", "detr", str(min(images.iterdir())))
    assert 'decoder = "detr"' in (project / "models.toml").read_text()
    assert re.search(r"cat  (0\.9\d|1\.00)  box 1\d\d,1\d\d to 5\d\d,3\d\d", text), text


RUN_AS_FRIGATE_FEEDS = """
import sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1])
model.allocate_tensors()
ends, rows = sorted(model.get_output_details(), key=lambda each: each["shape"][-1] != 64), []
for pixels in np.load("pixels.npy"):
    model.set_tensor(model.get_input_details()[0]["index"], (pixels.astype(np.int16) - 128).astype(np.int8))
    model.invoke()
    rows.append([model.get_tensor(each["index"])[0] for each in ends])
np.savez("bytes.npz", *map(np.array, zip(*rows)), np.array([each["quantization"] for each in ends]))
"""


def as_frigate_reads(distributions, logits, grids, side=320):
    """The steps of its Edge TPU detector, which takes the zero point from scores that are still bytes."""
    (box_scale, box_zero), (scale, zero) = grids
    kept = np.flatnonzero(logits.max(1) >= int(np.log(0.4 / 0.6) / scale + zero))
    scores = sigmoid((logits[kept].max(1) - logits.dtype.type(zero)) * scale)
    reach = softmax((distributions[kept].astype(float) - box_zero).reshape(-1, 4, 16) * box_scale) @ np.arange(16)
    cells = [(x + 0.5, y + 0.5, step) for step in (8, 16, 32) for y, x in np.ndindex(side // step, side // step)]
    centres, strides = np.split(np.array(cells)[kept], [2], axis=1)
    boxes = np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]) * strides
    return np.column_stack([boxes, scores, logits[kept].argmax(1)])


@pytest.mark.thorough
def test_frigates_arithmetic_finds_the_gates_boxes_in_the_coral_file_of_yolo11n(project, corpus):
    more = 'targets = ["edgetpu"]', "edgetpu.optional = true", 'decoder = "yolo11"', "release.frigate = true"
    model = "yolo11n.onnx", "detection", "validation/images", "validation/labels"
    declared(project, corpus, *model, *(f"models.net.{line}" for line in more)).doit("validate")
    np.save(
        project / "pixels.npy",
        [each["images"] for each in TensorFile(project.stored("samples:net:val", "samples.bin"))],
    )
    command = [python_of(TENSORFLOW), "-c", RUN_AS_FRIGATE_FEEDS, "artifacts/net/edgetpu/net_int8.tflite"]
    subprocess.run(command, cwd=project.root, check=True)
    distributions, logits, grids = np.load(project / "bytes.npz").values()
    assert logits.dtype == np.int8

    errors = []
    floats = TensorFile(project.stored("reference:net:val", "outputs.bin")).appendix()
    for stored, *outputs in zip(floats, distributions, logits, strict=True):
        found = as_frigate_reads(*outputs, grids)
        theirs = Digest.restored(stored).found["answer"]
        sure = theirs[theirs[:, 4] > 0.6]
        again = ((overlaps(sure, found) > 0.7) & (sure[:, 5:6] == found[:, 5])) * found[:, 4]
        errors += np.abs(again.max(1, initial=0) - sure[:, 4]).tolist()
        assert found[:, 4].max(initial=0) < 0.99  # as a wrapped byte would score
    assert len(errors) > 100 and np.median(errors) < 0.05 and np.mean(np.array(errors) < 0.25) > 0.9
