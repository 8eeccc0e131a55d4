"""Our kernels give onnxruntime's answers on layers of awkward sizes."""

import numpy as np
import onnx
import pytest

from kit import models
from kit.project import Project
from kit.tvm import differences, needs_emulator

DICE = np.random.default_rng(0)
SHAPE = [1, 12, 17, 19]  # no tile divides it


def weights(*shape):
    return DICE.normal(0, 0.3, shape)


def any_convolution():
    groups = int(DICE.choice([1, 1, 2, 3, 12]))
    window = {
        "group": groups,
        "strides": DICE.integers(1, 4, 2).tolist(),
        "dilations": DICE.integers(1, 3, 2).tolist(),
        "pads": DICE.integers(0, 3, 4).tolist(),
    }
    return [
        ("Conv", "x", window, weights(groups * DICE.integers(1, 40 // groups), 12 // groups, *DICE.integers(1, 5, 2)))
    ]


# Each layer is (op, earlier tensors, attributes, *constants). `x` is the input, and `_` the layer before.
MIX = ("Conv", "x", {}, weights(16, 12, 1, 1), weights(16))
INT8 = DICE.integers(-128, 128, (5, 12, 1, 1), np.int8)
CASES = {
    **{f"seeded{number}": any_convolution() for number in range(6)},
    "depthwise": [("Conv", "x", {"group": 12, "pads": [2] * 4}, weights(12, 1, 5, 5))],
    "batch": [("Reshape", "x", {}, np.array([3, 4, 17, 19])), ("Conv", "_", {}, weights(85, 4, 3, 3))],
    "one_dimension": [
        ("Reshape", "x", {}, np.array([1, 12, -1])),
        ("Conv", "_", {"pads": [1, 2], "strides": [2]}, weights(9, 12, 5)),
    ],
    "transposed": [
        (
            "ConvTranspose",
            "x",
            {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
            weights(12, 5, 3, 4),
        )
    ],
    "dense": [("MatMul", "x", {}, weights(19, 21))],
    "attention": [
        ("Transpose", "x", {"perm": [0, 1, 3, 2]}),
        ("MatMul", "x _", {}),
        ("Softmax", "_", {}),
        ("MatMul", "_ x", {}),
    ],
    "excitation": [("GlobalAveragePool", "x", {}), ("Conv", "_", {}, weights(12, 12, 1, 1)), ("Mul", "x _", {})],
    "relu6_and_pad": [MIX, ("Clip", "_", {}, 0.0, 6.0), ("Pad", "_", {}, np.array([0, 0, 1, 1, 0, 0, 1, 2]))],
    "saturated_sigmoid": [("Mul", "x", {}, 60.0), ("Sigmoid", "_", {})],
    "curves": [("Tanh", "x", {}), ("Erf", "_", {}), ("HardSwish", "_", {})],
    "pools": [MIX, ("MaxPool", "_", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1})],
    "joined": [("Conv", "x", {}, weights(3, 12, 1, 1)), ("Concat", "_ x", {"axis": 1})],
    "int8_weights": [
        ("DequantizeLinear", "", {"axis": 0}, INT8, abs(weights(5)), INT8[:, 0, 0, 0]),
        ("Conv", "x _", {}),
    ],
    "without_loops": [("CumSum", "x", {}, np.array(1))],
}


def zoo():
    nodes = []
    constants = {}
    for case, layers in CASES.items():
        names = [*(f"{case}/{number}" for number in range(len(layers) - 1)), case]
        for before, name, (op, reads, attributes, *values) in zip(["", *names], names, layers, strict=False):
            own = {f"{name}/constant{number}": value for number, value in enumerate(values)}
            nodes.append((op, " ".join([reads.replace("_", before), *own]), name, attributes))
            constants |= own
    model = models.graph(nodes, {"x": SHAPE}, dict.fromkeys(CASES), constants, opset=17)
    return onnx.shape_inference.infer_shapes(model)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    project = Project(folder / "project", folder / "store")
    models.save(zoo(), project / "zoo.onnx")
    np.save(project / "values.npy", DICE.normal(0, 1, (2, *SHAPE[1:])).astype(np.float32))
    project.write("models.toml", '[datasets.values]\nsource = "values.npy"\n[models.zoo]\nsource = "zoo.onnx"\n')
    project.append('validation = "values"\ntargets = "tvm"')
    return project.append('tvm = { boards = ["host", "rpi5"], precision = ["float32", "float16"] }')


@pytest.mark.parametrize(
    ("variant", "tolerance"),
    [("host:float32", 1e-5), ("host:float16", 1e-2), pytest.param("rpi5:float32", 1e-5, marks=needs_emulator)],
)
def test_every_kind_of_layer(project, variant, tolerance):
    project.doit(f"infer:tvm:zoo:{variant}", "reference")
    found = differences(project, f"infer:tvm:zoo:{variant}", "reference:zoo:values")
    assert list(found) == list(CASES)
    assert [case for case, (error, size) in found.items() if not error <= tolerance * size] == []
    if variant.endswith("16"):
        assert found["dense"][0] > 1e-5 * found["dense"][1]
