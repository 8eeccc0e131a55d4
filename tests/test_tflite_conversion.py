"""Each kind of node, through the real converter and LiteRT, against onnxruntime in float."""

import json
import math
import os
import subprocess

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from kit import models
from kit.project import REPOSITORY, python_of
from toolchain.contract import Contract, Input, Output, Picture
from toolchain.data.feed import Feed, pixel_ranges
from toolchain.data.records import Records, write_records
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.graphs.index import copy_of, replace_all, shape_of, with_shapes
from toolchain.graphs.runtime import Session
from toolchain.quantize.qdq import Recipe, write_qdq
from toolchain.sources.nodes import TENSORFLOW
from toolchain.targets.edgetpu.comparison import compare, locate
from toolchain.targets.edgetpu.conversion.axes import plan_reshape
from toolchain.targets.edgetpu.conversion.lowering import lower
from toolchain.targets.edgetpu.files.tflite import read_tflite
from toolchain.validate.reader import through

RANDOM = np.random.default_rng(0)
PICTURE = Picture(12, 10, "rgb", "stretch", 1, "bilinear", False, "center", 0)
PLAIN, IMAGENET = (
    {"scale": 1 / 255, "mean": (0.0,)},
    {"scale": 1 / 255, "mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.25)},
)
WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "w": (8, 8, 3, 3),
    "depthwise": (16, 1, 3, 3),
    "grouped": (4, 4, 3, 3),
    "line": (5, 8, 3),
    "bias": (8,),
    "channels": (8, 1, 1),
    "flat": (5, 960),
    "square": (8, 8),
    "regrouped": (8, 3, 3, 3),
    "widening": (8, 5, 3),
}
CONSTANTS = {name: RANDOM.normal(0, 0.3, shape) for name, shape in WEIGHTS.items()} | {
    "zero": 0.0,
    "six": 6.0,
    "half": 0.5,
    "variance": RANDOM.uniform(0.5, 2, 8),
    "twice": [1.0, 1, 2, 2],
    "fraction": [1, 1, 1.7, 1.7],
    "frame": [0, 0, 2, 1, 0, 0, 1, -3],
    "heads": [1, 24, 4, 10],
    "rows": [1, 8, 120],
    "column": [1, 8, 1, 1],
    "halves": [1, 2, 4, 10, 12],
    "pairs": [4, 2, 120],
    "parts": [2, 1, 4, 10, 12],
    "second": 1,
    "whole": [1, 8, 10, 12],
    "sizes": [3, 5],
    "margins": [0, 0, 1, 0, 0, 4, 0, 2],
    "from": [1, -6],
    "to": [9, 99],
    "axes": [1, 3],
    "steps": [2, 3],
    "three": 3,
    "step": 0.06,
    "middle": np.uint8(128),
}
ONE = {"pads": [1] * 4}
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
TRANSPOSING = ("shuffle", "attention", "product-of-positives", "move-with-its-own-range")


def network(nodes, outputs="y"):
    model = models.graph(
        [("Conv", "image stem bias", "x", ONE), *nodes],
        {"image": [1, 3, 10, 12]},
        dict.fromkeys(outputs),
        CONSTANTS,
        14,
    )
    for node in model.graph.node:
        if node.op_type == "Resize":
            node.input.insert(1, "")
    return with_shapes(model)


def lowered(folder, model, normalisation):
    """Leaves the lowered model and some samples there, and gives the float outputs."""
    (folder / "lowered").mkdir(parents=True)
    outputs = [Output(each.name, shape_of(each), "float32") for each in model.graph.output]
    contract = Contract([Input("image", [1, 3, 10, 12], "float32", False, PICTURE, **normalisation)], outputs)
    contract.write(folder / "contract.json")
    images = np.random.default_rng(1).integers(0, 256, (4, 1, 10, 12, 3), np.uint8)
    write_records(folder / "samples.bin", ["image"], 4, ({"image": each} for each in images))

    opened = copy_of(model)
    replace_all(opened.graph.output, [*model.graph.output, *model.graph.value_info])
    values = list(map(Session(opened), Feed(folder / "samples.bin", contract)))
    ranges = {
        name: (min(float(v[name].min()) for v in values), max(float(v[name].max()) for v in values))
        for name in values[0]
    }
    ranges |= {"in_float": tuple(1.2 * end for end in ranges["in_float"])} if "in_float" in ranges else {}
    recipe = Recipe(ranges | pixel_ranges(contract), frozenset({"in_float_node"}))
    onnx.save(write_qdq(model, recipe), folder / "model.onnx")
    lower(folder / "lowered", {name: folder / name for name in ("model.onnx", "contract.json")}, None, None)
    return np.stack([each["y"] for each in values])


def edit(folder, name, op_type):
    """Puts a fault into the lowered model, as one in the converter would."""
    model = onnx.load(folder / "lowered/model.onnx")
    next(node for node in model.graph.node if node.name == name).op_type = op_type
    onnx.save(model, folder / "lowered/model.onnx")


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("cases"), CASES | STAY_ON_THE_CPU
    expected = {
        name: lowered(folder / name, network(nodes), IMAGENET if position % 2 else PLAIN)
        for position, (name, nodes) in enumerate(cases.items())
    }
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
    folder, expected = converted[0] / case, converted[1][case]
    assert not (folder / "error").exists(), (folder / "error").read_text()
    tail = folder / "lowered/tail.onnx"
    found = np.stack([each["y"] for each in through(tail if tail.exists() else None, Records(folder / "outputs.bin"))])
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
    assert compare(folder, files_in(folder), folder / "samples.bin", files_in(folder / "few")).startswith("within")


def test_the_file_has_the_ranges_that_it_was_given(converted):
    for case in ("strided", "silu", "batch-norm"):  # the converter measures some of the last one's itself
        ranges = json.loads((converted[0] / case / "lowered/ranges.json").read_text())
        first = next(op for op in read_tflite(converted[0] / case / "model.tflite").operators if op.name == "CONV_2D")
        low, high = ranges.get("x") or ranges["r"]
        assert first.outputs[0].scales == pytest.approx([(high - low) / 255])


def test_outputs_keep_their_names_even_if_two_are_one_tensor(converted):
    folder = converted[0] / "several-int8"
    assert [each.name for each in read_tflite(folder / "model.tflite").outputs] == list("ycab")
    assert compare(folder, files_in(folder), folder / "samples.bin", files_in(folder / "few")).startswith("within")


def test_the_first_layer_that_parts_from_the_int8_graph_is_named(converted, warnings):
    folder = converted[0] / "spoilt"
    sides = files_in(folder), folder / "samples.bin", files_in(folder / "few")
    assert compare(folder, *sides) == "it parts from its int8 graph"
    locate(folder, *sides, files_in(folder / "trace"), "net")
    assert "parts from its int8 graph at the node 's_node' (Sigmoid)" in warnings[0]


def test_a_failure_of_the_converter_names_its_node(converted):
    assert "The node 's_node' (Softplus) cannot be converted" in (converted[0] / "unconvertible/error").read_text()


def test_attention_is_doubtful_and_its_cost_is_told(converted):
    prediction = json.loads((converted[0] / "attention/artifact.json").read_text())["prediction"]
    assert [each["op"] for each in prediction["undocumented"]] == ["BATCH_MATMUL", "SOFTMAX", "BATCH_MATMUL"]
    assert prediction["accelerated_mac_share"] == 1 and prediction["documented_mac_share"] == pytest.approx(
        0.57, abs=0.01
    )


def test_an_if_goes_to_the_tail_with_what_its_branches_read(tmp_path):
    branches = {
        key: helper.make_graph(
            [helper.make_node(op, ["x"], [key])], key, [], [helper.make_tensor_value_info(key, 1, None)]
        )
        for key, op in (("then_branch", "Sigmoid"), ("else_branch", "Tanh"))
    }
    nodes = [("ReduceMax", "x", "m", {"keepdims": 0}), ("Greater", "m zero", "g"), ("If", "g", "y", branches)]
    lowered(tmp_path, network(nodes), PLAIN)
    assert {each.name for each in onnx.load(tmp_path / "lowered/tail.onnx").graph.input} == {"x", "m"}


def test_a_model_that_is_mostly_beyond_the_chip_is_refused(tmp_path):
    with pytest.raises(BuildError, match=r"'e_node' \(Erf\) has no full-integer form.* 73% of the multiply-adds"):
        lowered(tmp_path, network([("Erf", "x", "e"), ("Conv", "e w", "y", ONE)]), PLAIN)


@given(st.lists(st.sampled_from([1, 2, 3]), min_size=1, max_size=6), st.data())
def test_a_planned_reshape_equals_the_plain_one(factors, data):
    def grouped():
        factors_in_order = data.draw(st.permutations(factors))
        cuts = sorted(data.draw(st.sets(st.integers(0, len(factors)))))
        return [math.prod(part) for part in np.split(factors_in_order, cuts)]

    shape, new_shape = ([int(size) for size in grouped()] for _ in range(2))
    needed, order = plan_reshape(shape, tuple(data.draw(st.permutations(range(len(shape))))), new_shape)
    values = np.arange(math.prod(shape)).reshape(shape)
    stored = values.transpose(needed).reshape([new_shape[axis] for axis in order])
    assert np.array_equal(stored, values.reshape(new_shape).transpose(order))
