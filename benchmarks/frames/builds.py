"""Builds the bundles that run.py times, and works out what their networks give for its frames."""

import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tomlkit
from onnx import numpy_helper

sys.path.extend(str(Path(__file__).resolve().parents[2] / each) for each in ("benchmarks", "tests"))
from costs import DOIT, cost

from kit.project import Project
from toolchain.engine.paths import store_folder

SIDE = 640
EXPORTED_SIDE = 320
STRIDES = (8, 16, 32)
TASKS = {"yolo11n": "detection", "yolo11n-pose": "pose", "yolov8n-seg": "instance_segmentation"}
IMAGES = 16  # for calibration, and again for the gate. More would change no time that is measured here


def build(corpus, folder):
    """Builds each model for the RK3588 and onnxruntime with default settings, and in float32, which has no tail."""
    project = Project(folder, store_folder())
    models = {}
    for name, task in TASKS.items():
        onnx.save(doubled(onnx.load(corpus / f"models/{name}.onnx")), project / f"{name}.onnx")
        models[name] = {
            "source": f"{name}.onnx",
            "task": task,
            "calibration": "cal",
            "validation": "val",
            "targets": ["rknn", "onnx"],
            "gate": {"allow_undecided": True, "max_drop": 0.3},  # so few images say little about accuracy
        }
    datasets = {
        "cal": {"source": str(corpus / "coco/calibration"), "limit": IMAGES},
        "val": {"source": str(corpus / "coco/people/images"), "limit": IMAGES},
    }
    settings = {"datasets": datasets, "targets": {"onnx": {"precision": ["int8", "float32"]}}, "models": models}
    project.write("models.toml", tomlkit.dumps(settings))
    print("Building took", cost([*DOIT, "build"], folder), flush=True)
    for archive in (project / "artifacts/release").glob("*.tar.gz"):
        with tarfile.open(archive) as tar:
            tar.extractall(project / "unpacked", filter="data")


def doubled(model):
    """Makes an Ultralytics export take twice the width and height. Its weights stay, and its grids are made anew."""
    graph = model.graph
    cells = [(EXPORTED_SIDE // stride) ** 2 for stride in STRIDES]
    corners = np.hstack([np.indices((SIDE // stride,) * 2)[::-1].reshape(2, -1) for stride in STRIDES])
    lengths = {sum(cells): 4 * sum(cells), cells[-1]: 4 * cells[-1], EXPORTED_SIDE // 32: SIDE // 32}
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if tensor.name in shapes:
            values = np.array([lengths.get(each, each) for each in values.tolist()])
        elif values.shape[-2:] == (2, sum(cells)):
            values = (corners + values.flat[0]).astype(np.float32).reshape(*values.shape[:-1], -1)
        elif values.shape == (1, sum(cells)):
            values = values.repeat(4, axis=1)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in (*graph.input, *graph.output):
        dimensions = value.type.tensor_type.shape.dim
        for each in dimensions[2:]:
            each.dim_value *= 2 if len(dimensions) == 4 else 4
    del graph.value_info[:]
    (size,) = (each for each in model.metadata_props if each.key == "imgsz")
    size.value = str([SIDE, SIDE])
    return model


def network_of(folder, bundle, entry):
    """Gives a function from RGB pixels to the outputs. For rknn it runs the int8 graph that was compiled."""
    file = bundle / entry["file"]
    if file.suffix == ".rknn":
        file = Project(folder, store_folder()).stored(f"compile:rknn:{entry['name']}:rk3588", "model.onnx")
    session = onnxruntime.InferenceSession(file.read_bytes(), providers=["CPUExecutionProvider"])
    names = [each["name"] for each in entry["outputs"]]

    def run(pixels):
        return session.run(names, {entry["inputs"][0]["name"]: pixels.transpose(2, 0, 1)[None] * np.float32(1 / 255)})

    return run
