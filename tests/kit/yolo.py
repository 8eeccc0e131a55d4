"""Tiny detectors with the heads of real exports. Class 0, 1 or 2 fires on a red, green or blue patch."""

import numpy as np
from PIL import Image

from kit import models

SIDE = 64
STRIDES = (8, 16, 32)
CELLS = sum((SIDE // stride) ** 2 for stride in STRIDES)


def _levels(heads, classes):
    """For each stride, a convolution named box8, class8 and so on. Only the coarsest grid finds things."""
    random = np.random.default_rng(0)
    nodes = []
    constants = {}
    constants["halving"] = np.eye(3)[:, :, None, None] * np.full((2, 2), 0.25)
    for stride in (2, 4, *STRIDES):
        finer = f"mean{stride // 2}" if stride > 2 else "image"
        nodes.append(("Conv", f"{finer} halving", f"mean{stride}", {"strides": [2, 2]}))
    for stride in STRIDES:
        colours = np.eye(classes, 3) * 12 - 4
        weights = {"class": (colours, np.full(classes, -2.0 if stride == 32 else -8.0))}
        weights |= {name: (random.normal(0, 0.1, (len(bias), 3)), bias) for name, bias in heads.items()}
        for name, (matrix, bias) in weights.items():
            constants |= {f"w{name}{stride}": matrix[:, :, None, None], f"b{name}{stride}": np.array(bias, float)}
            nodes.append(("Conv", f"mean{stride} w{name}{stride} b{name}{stride}", f"{name}{stride}"))
    return nodes, constants


def _joined(part, channels, result):
    nodes = [("Reshape", f"{part}{stride} {result}_shape", f"{result}{stride}") for stride in STRIDES]
    nodes.append(("Concat", " ".join(f"{result}{stride}" for stride in STRIDES), result, {"axis": 2}))
    return nodes, {f"{result}_shape": np.array([1, channels, -1])}


def _centres():
    return np.hstack([np.indices((SIDE // stride,) * 2)[::-1].reshape(2, -1) + 0.5 for stride in STRIDES])


def _strides():
    return np.repeat(STRIDES, [(SIDE // stride) ** 2 for stride in STRIDES]).astype(float)


def _model(nodes, constants, shape):
    return models.graph(nodes, {"image": [1, 3, SIDE, SIDE]}, {"output": shape}, constants)


def _with_objectness():
    nodes, constants = _levels({"box": [0.5, 0.5, 0, 0], "object": [3]}, 3)
    for stride in STRIDES:
        nodes += [("Sigmoid", f"{name}{stride}", f"sure_{name}{stride}") for name in ("object", "class")]
    return nodes, constants


def yolox():
    nodes, constants = _with_objectness()
    nodes += [("Concat", f"box{s} sure_object{s} sure_class{s}", f"map{s}", {"axis": 1}) for s in STRIDES]
    joining, shape = _joined("map", 8, "table")
    nodes += [*joining, ("Transpose", "table", "output", {"perm": [0, 2, 1]})]
    return _model(nodes, constants | shape, [1, CELLS, 8])


def yolov5():
    nodes, constants = _with_objectness()
    for s in STRIDES:
        corners = np.indices((SIDE // s,) * 2)[::-1] * float(s)
        constants |= {f"stride{s}": float(s), f"grid{s}": np.concatenate([corners, np.full_like(corners, s)])[None]}
        nodes += [("Mul", f"box{s} stride{s}", f"scaled{s}"), ("Add", f"scaled{s} grid{s}", f"pixels{s}")]
        nodes.append(("Concat", f"pixels{s} sure_object{s} sure_class{s}", f"map{s}", {"axis": 1}))
    joining, shape = _joined("map", 8, "table")
    nodes += [*joining, ("Transpose", "table", "output", {"perm": [0, 2, 1]})]
    return _model(nodes, constants | shape, [1, CELLS, 8])


def yolov8(*, classes=3, in_pixels=True, centre=0.5):
    nodes, constants = _levels({"box": [3, 3, *[-6] * 14] * 4}, classes)
    nodes += [("Concat", f"box{s} class{s}", f"map{s}", {"axis": 1}) for s in STRIDES]
    joining, shape = _joined("map", 64 + classes, "table")
    nodes += [
        *joining,
        ("Split", "table parts", "bins logits", {"axis": 1}),
        ("Reshape", "bins by_side", "sided"),
        ("Transpose", "sided", "moved", {"perm": [0, 2, 1, 3]}),
        ("Softmax", "moved", "odds", {"axis": 1}),
        ("Conv", "odds steps", "expected"),
        ("Reshape", "expected flat", "sides"),
        ("Split", "sides halves", "before after", {"axis": 1}),
        ("Sub", "after before", "lean"),
        ("Div", "lean two", "shift"),
        ("Add", "shift centres", "middle"),
        ("Add", "before after", "extent"),
        ("Concat", "middle extent", "in_cells", {"axis": 1}),
        ("Mul", "in_cells strides", "boxes"),
        ("Sigmoid", "logits", "scores"),
        ("Concat", "boxes scores", "output", {"axis": 1}),
    ]
    constants |= shape | {"parts": [64, classes], "by_side": [1, 4, 16, -1], "flat": [1, 4, -1], "halves": [2, 2]}
    constants |= {"steps": np.arange(16.0).reshape(1, 16, 1, 1), "two": 2.0, "centres": _centres()[None] - 0.5 + centre}
    return _model(nodes, constants | {"strides": _strides() / (1 if in_pixels else SIDE)}, [1, 4 + classes, CELLS])


def patches(seed):
    """Gray, but for one quarter. Gives the image, and that quarter's class and centre."""
    random = np.random.default_rng(seed)
    label = seed % 3
    pixels = random.integers(40, 60, (SIDE, SIDE, 3))
    row, column = random.integers(0, 2, 2) * 32
    pixels += np.kron(random.integers(-40, 7, (8, 8)), np.ones((8, 8), int))[..., None]  # so that no two are copies
    pixels[row : row + 32, column : column + 32, label] += 150 + seed % 40
    return Image.fromarray(pixels.astype(np.uint8)), label, (column + 16, row + 16)


def with_detector(project, model, decoder, targets, more=""):
    models.save(model, project / "yolo.onnx")
    for folder, first, count in (("cal", 0, 8), ("val", 100, 20)):
        (project / folder).mkdir(exist_ok=True)
        for number in range(count):
            patches(first + number)[0].save(project / folder / f"{number}.png")
    project.write("names.txt", "red\ngreen\nblue\n")
    return project.write(
        "models.toml",
        f"""\
project = {{ name = "patches", version = "1" }}
datasets = {{ cal = {{ source = "cal" }}, val = {{ source = "val" }} }}

[models.yolo]
source = "yolo.onnx"
task = "detection"
decoder = "{decoder}"
calibration = "cal"
validation = "val"
targets = {targets}
input = {{ preset = "unit" }}
{more}
[models.yolo.release]
labels = "names.txt"
""",
    )
