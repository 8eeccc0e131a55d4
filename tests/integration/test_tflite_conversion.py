"""Each kind of node, through the real converter and LiteRT, against onnxruntime in float."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest

from kit.lowering import IMAGENET, ONE, PLAIN, lowered, network
from kit.project import REPOSITORY, python_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import files_in
from toolchain.onnx_graph.runtime import run_tail
from toolchain.quantize.workers.storing import read_candidate
from toolchain.records.files import ModelFiles
from toolchain.sources.environments import TENSORFLOW
from toolchain.targets.tflite.requests import Compare, Locate, Scales
from toolchain.targets.tflite.workers.comparison import compare, locate
from toolchain.targets.tflite.workers.flatbuffer import read_tflite

POOL = {"kernel_shape": [3, 3], "strides": [2, 2]}
# Each follows a convolution that gives `x`, of 1 x 8 x 10 x 12, and ends in `y`.
CASES = {
    "strided": [("Conv", "x w bias", "c", ONE | {"strides": [2, 2]}), ("Clip", "c zero six", "y")],
    "dilated": [("Conv", "x w", "y", {"dilations": [2, 2], "pads": [2, 0, 1, 2]})],
    "same-lower": [("Conv", "x w", "y", {"auto_pad": "SAME_LOWER", "strides": [2, 2]})],
    "depthwise": [("Conv", "x depthwise", "y", ONE | {"group": 8})],
    "grouped": [("Conv", "x grouped", "c", ONE | {"group": 2}), ("Relu", "c", "y")],
    "line": [("Reshape", "x rows", "r"), ("Conv", "r line", "y", {"pads": [1, 1], "strides": [2]})],
    "transposed": [
        ("ConvTranspose", "x w bias", "c", ONE | {"strides": [2, 2], "output_padding": [1, 1]}),
        ("Relu", "c", "y"),
    ],
    "max-pool-of-negatives": [("MaxPool", "x", "y", POOL | ONE)],
    "max-pool-after-relu": [("Relu", "x", "r"), ("MaxPool", "r", "y", POOL | ONE)],
    "ceil-pool": [("MaxPool", "x", "y", POOL | {"ceil_mode": 1})],
    "average-pool": [("AveragePool", "x", "y", POOL | ONE)],
    "average-pool-with-zeros": [("AveragePool", "x", "y", POOL | ONE | {"count_include_pad": 1})],
    "flatten-into-dense-int8": [("Flatten", "x", "f"), ("Gemm", "f flat", "y", {"transB": 1})],
    "dense-over-rows": [
        ("Reshape", "x rows", "r"),
        ("Transpose", "r", "t", {"perm": [0, 2, 1]}),
        ("MatMul", "t square", "y"),
    ],
    "squeeze-and-excite": [
        ("ReduceMean", "x", "m", {"axes": [2, 3], "keepdims": 0}),
        ("Gemm", "m square bias", "g"),
        ("HardSigmoid", "g", "s"),
        ("Reshape", "s column", "c"),
        ("Mul", "x c", "y"),
    ],
    "computed-weights": [("Transpose", "w", "turned", {"perm": [1, 0, 2, 3]}), ("Conv", "x turned", "y")],
    "moved-as-integers": [
        ("QuantizeLinear", "x step middle", "q"),
        ("Reshape", "q rows", "r"),
        ("DequantizeLinear", "r step middle", "y"),
    ],
    "silu": [("Sigmoid", "x", "s"), ("Mul", "x s", "y")],
    "hard-swish": [("HardSwish", "x", "y")],
    "hard-swish-of-a-row": [("GlobalMaxPool", "x", "p"), ("Flatten", "p", "f"), ("HardSwish", "f", "y")],
    "leaky": [("LeakyRelu", "x", "l", {"alpha": 0.1}), ("PRelu", "l channels", "y")],
    "constants": [("Mul", "x channels", "m"), ("Sub", "half m", "s"), ("Div", "s half", "d"), ("Tanh", "d", "y")],
    "batch-norm": [("Relu", "x", "r"), ("BatchNormalization", "r variance bias bias variance", "y")],
    "clip": [("Clip", "x zero half", "y")],
    "upsample": [
        ("Resize", "x  twice", "y", {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})
    ],
    "bilinear": [("Resize", "x  twice", "y", {"mode": "linear"})],
    "split-and-join": [
        ("Split", "x sizes", "a b", {"axis": 1}),
        ("Relu", "a", "r"),
        ("Concat", "b r", "y", {"axis": 1}),
    ],
    "pad-and-slice": [("Pad", "x margins", "p"), ("Slice", "p from to axes", "y")],
    "scalar": [("ReduceMax", "x", "m", {"keepdims": 0}), ("Sub", "x m", "y")],
    "gather": [("Gather", "x three", "y", {"axis": 1})],
    "blocks": [("SpaceToDepth", "x", "y", {"blocksize": 2})],
    "softmax": [("GlobalMaxPool", "x", "p"), ("Flatten", "p", "f"), ("Softmax", "f", "y")],
    "line-dilated": [("Reshape", "x rows", "r"), ("Conv", "r line", "y", {"dilations": [3]})],
    "dilated-one-way": [("Conv", "x w", "y", {"dilations": [1, 2]})],
    "transposed-in-groups": [
        ("ConvTranspose", "x regrouped", "y", {"strides": [2, 2], "group": 2, "dilations": [2, 1]})
    ],
    "transposed-line": [
        ("Reshape", "x rows", "r"),
        ("ConvTranspose", "r widening", "y", {"strides": [2], "pads": [1, 0]}),
    ],
    "padded-ceil-pool": [("MaxPool", "x", "y", POOL | ONE | {"ceil_mode": 1})],
    "padded-ceil-average": [("AveragePool", "x", "y", POOL | ONE | {"ceil_mode": 1})],
    "wide-average": [("AveragePool", "x", "y", {"kernel_shape": [8, 8], "strides": [2, 2]})],
    "whole-average": [("AveragePool", "x", "y", {"kernel_shape": [10, 12]})],
    "nearest-by-a-fraction": [("Resize", "x  fraction", "y")],
    "linear-by-a-fraction-in-the-tail": [("Resize", "x  fraction", "y", {"mode": "linear"})],
    "reflected": [("Pad", "x frame", "y", {"mode": "reflect"})],
    "gather-several": [("Gather", "x axes", "y", {"axis": 2})],
    "pixel-shuffle": [("DepthToSpace", "x", "y", {"blocksize": 2, "mode": "CRD"})],
    "depth-to-space": [("DepthToSpace", "x", "y", {"blocksize": 2})],
    "attention": [
        ("Reshape", "x heads", "r"),
        ("Mul", "r half", "k"),
        ("Transpose", "k", "q", {"perm": [0, 1, 3, 2]}),
        ("MatMul", "q k", "a"),
        ("Softmax", "a", "p"),
        ("Transpose", "p", "t", {"perm": [0, 1, 3, 2]}),
        ("MatMul", "r t", "y"),
    ],
    "product-of-positives": [
        ("Sigmoid", "x", "s"),
        ("Transpose", "s", "t", {"perm": [0, 1, 3, 2]}),
        ("MatMul", "s t", "y"),
    ],
    "channel-shuffle": [
        ("Reshape", "x halves", "r"),
        ("Transpose", "r", "t", {"perm": [0, 2, 1, 3, 4]}),
        ("Reshape", "t whole", "y"),
    ],
    "odd-channels": [
        ("Reshape", "x pairs", "r"),
        ("Transpose", "r", "t", {"perm": [1, 0, 2]}),
        ("Reshape", "t parts", "p"),
        ("Gather", "p second", "y"),
    ],
    "move-with-its-own-range": [
        ("Reshape", "x heads", "r"),
        ("Reshape", "r whole", "in_float"),
        ("Transpose", "r", "t", {"perm": [0, 1, 3, 2]}),
        ("MatMul", "r t", "a"),
        ("Conv", "in_float w", "c"),
        ("GlobalAveragePool", "c", "g"),
        ("ReduceMean", "g", "m"),
        ("Add", "a m", "y"),
    ],
    "join-of-a-transposed-softmax": [
        ("Transpose", "x", "t", {"perm": [0, 3, 2, 1]}),
        ("Softmax", "t", "p", {"axis": 3}),
        ("Transpose", "p", "back", {"perm": [0, 3, 2, 1]}),
        ("Sigmoid", "x", "s"),
        ("Concat", "s x back", "y", {"axis": 1}),
    ],
    "join-of-a-move-with-its-own-range": [
        ("Transpose", "x", "t", {"perm": [0, 3, 2, 1]}),
        ("Transpose", "t", "in_float", {"perm": [0, 3, 2, 1]}),
        ("Sigmoid", "x", "s"),
        ("Mul", "s six", "m"),
        ("Concat", "m in_float", "y", {"axis": 1}),
    ],
    "join-of-moved-curves": [
        ("Reshape", "x rows", "r"),
        ("Softmax", "x", "p", {"axis": 1}),
        ("Reshape", "p rows", "q"),
        ("Tanh", "x", "t"),
        ("Reshape", "t rows", "u"),
        ("Concat", "r q u", "y", {"axis": 1}),
    ],
    "exp-in-the-tail": [("Tanh", "x", "t"), ("Exp", "t", "e"), ("Mul", "e t", "y")],
}
STAY_ON_THE_CPU = {
    "shuffle": [
        ("Reshape", "x halves", "r"),
        ("Transpose", "r", "t", {"perm": [0, 3, 1, 2, 4]}),
        ("Reshape", "t whole", "y"),
    ],
    "stepped-slice": [("Slice", "x from to axes steps", "y")],
}
EVERY_LAYER = [
    ("Conv", "x paired", "g", {"group": 2, **ONE}),
    ("ConvTranspose", "g w bias", "t", ONE),
    ("Conv", "t each", "e", {"group": 8, **ONE}),
    ("Conv", "e depthwise", "d", {"group": 8, **ONE}),
    ("Conv", "d halving", "h"),
    ("Flatten", "h", "f"),
    ("Gemm", "f flat", "y", {"transB": 1}),
]
TRANSPOSING = ("shuffle", "attention", "product-of-positives", "move-with-its-own-range")


def edit(folder, name, op_type):
    """Puts a fault into the lowered model, as one in the converter would."""
    model = onnx.load(folder / "lowered/model.onnx")
    next(node for node in model.graph.node if node.name == name).op_type = op_type
    onnx.save(model, folder / "lowered/model.onnx")


def comparison(folder):
    return Compare(int8=ModelFiles(files_in(folder)), samples=folder / "samples.bin", run=files_in(folder / "few"))


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    cases = CASES | STAY_ON_THE_CPU
    sources = {"moved-as-integers", *list(cases)[::3]}  # these come as QDQ graphs, without encodings
    expected = {
        name: lowered(folder / name, network(nodes), IMAGENET if position % 2 else PLAIN, as_source=name in sources)
        for position, (name, nodes) in enumerate(cases.items())
    }
    lowered(folder / "learned", network(EVERY_LAYER), PLAIN, coarse=True)
    lowered(folder / "spoilt", network(CASES["silu"]), PLAIN)
    edit(folder / "spoilt", "s_node", "Tanh")
    lowered(folder / "unconvertible", network(CASES["constants"]), PLAIN)
    edit(folder / "unconvertible", "s_node", "Softplus")
    ends = [("Relu", "x", "a"), ("Conv", "a w", "y"), ("Identity", "y", "b"), ("Sigmoid", "y", "c")]
    lowered(folder / "several-int8", network(ends, "ycab"), PLAIN)
    script = [python_of(TENSORFLOW), "-P", REPOSITORY / "tests/kit/convert_to_tflite.py", folder]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": str(REPOSITORY)}, check=True, capture_output=True)
    return folder, expected


@pytest.mark.parametrize("case", CASES | STAY_ON_THE_CPU)
def test_a_node_keeps_its_values_in_full_integer(converted, case):
    folder = converted[0] / case
    expected = converted[1][case]
    assert not (folder / "error").exists(), (folder / "error").read_text()
    tail = folder / "lowered/tail.onnx"
    found = np.stack(
        [each["y"] for each in run_tail(tail if tail.exists() else None, TensorFile(folder / "outputs.bin"))]
    )
    assert found.shape == expected.shape
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.06 * expected.std()
    assert tail.exists() == ("tail" in case)

    model = read_tflite(folder / "model.tflite")
    assert {each.dtype for each in model.tensors} <= {"uint8", "int8", "int32"}
    assert {each.dtype for each in (*model.inputs, *model.outputs)} == {"int8" if "int8" in case else "uint8"}
    assert [(each.name, each.shape) for each in model.inputs] == [("image", (1, 10, 12, 3))]
    assert ("TRANSPOSE" in {op.name for op in model.operators}) == (case in TRANSPOSING)
    prediction = json.loads((folder / "artifact.json").read_text())["prediction"]
    assert bool(prediction["cpu_ops"]) == (case in STAY_ON_THE_CPU), prediction
    assert compare(folder, comparison(folder)).startswith("within")


def test_the_file_has_the_ranges_that_it_was_given(converted):
    for case in ("strided", "silu", "batch-norm"):  # the converter measures some of the last one's itself
        ranges = Scales.read(converted[0] / case / "lowered/scales.json").ranges
        first = next(op for op in read_tflite(converted[0] / case / "model.tflite").operators if op.name == "CONV_2D")
        low, high = ranges.get("x") or ranges["r"]
        assert first.outputs[0].scales == pytest.approx([(high - low) / 255])


def test_the_file_has_the_integers_and_scales_that_learning_chose(converted):
    folder = converted[0] / "learned"
    assert not (folder / "error").exists(), (folder / "error").read_text()
    ours = [each.kernel for each in read_candidate(ModelFiles(files_in(folder))).encodings.weights.values()]
    theirs = [op.inputs[1] for op in read_tflite(folder / "model.tflite").operators if "CONV" in op.name]
    scales = np.concatenate([each.scales for each in theirs])
    assert sorted(scales) == pytest.approx(sorted(np.concatenate([each.grid.scale for each in ours])), rel=1e-5)
    integers = np.concatenate([np.frombuffer(each.data, np.int8) for each in theirs])
    assert sorted(integers) == sorted(np.concatenate([each.integers.ravel() for each in ours]))
    assert compare(folder, comparison(folder)).startswith("within")


def test_outputs_keep_their_names_even_if_two_are_one_tensor(converted):
    folder = converted[0] / "several-int8"
    assert [each.name for each in read_tflite(folder / "model.tflite").outputs] == list("ycab")
    assert compare(folder, comparison(folder)).startswith("within")


def test_the_first_layer_that_parts_from_the_int8_graph_is_named(converted, warnings):
    folder = converted[0] / "spoilt"
    assert compare(folder, comparison(folder)) == "it parts from its int8 graph"
    locate(folder, Locate(**vars(comparison(folder)) | {"trace": files_in(folder / "trace")}, name="net"))
    assert "parts from its int8 graph at the node 's_node' (Sigmoid)" in warnings[0]


def test_a_failure_of_the_converter_names_its_node(converted):
    assert "The node 's_node' (Softplus) cannot be converted" in (converted[0] / "unconvertible/error").read_text()


def test_attention_is_doubtful_and_its_cost_is_told(converted):
    prediction = json.loads((converted[0] / "attention/artifact.json").read_text())["prediction"]
    assert [each["op"] for each in prediction["undocumented"]] == ["BATCH_MATMUL", "SOFTMAX", "BATCH_MATMUL"]
    assert prediction["accelerated_mac_share"] == 1 and prediction["documented_mac_share"] == pytest.approx(
        0.57, abs=0.01
    )
