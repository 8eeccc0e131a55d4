"""Constant inputs, the branches that hang on them or on shapes, and those that hang on the model's own results."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from kit import models
from toolchain.errors import BuildError
from toolchain.onnx_graph.cost import LAYERS
from toolchain.onnx_graph.index import nested_nodes
from toolchain.onnx_graph.runtime import Session
from toolchain.records.source import Signature, shape_of_constant
from toolchain.sources.nodes import require_constants
from toolchain.sources.requests import Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.constants import constant_array
from toolchain.sources.workers.importer import import_model

WIDTH = 16
SETTINGS = {"rate": (TensorProto.INT64, []), "flag": (TensorProto.BOOL, [1]), "gains": (TensorProto.FLOAT, [1, 2])}


class Program:
    """Draws layers and nested Ifs over rows of WIDTH values. The two sides of an If use the same names."""

    def __init__(self, seed, conditions):
        self.dice = np.random.default_rng(seed)
        self.conditions = conditions

    def model(self):
        graph = self.block(["x"], scope="top", depth=3)
        graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", WIDTH]))
        graph.input.extend(helper.make_tensor_value_info(name, *kind) for name, kind in SETTINGS.items())
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    def block(self, visible, scope, depth):
        graph = helper.make_graph([], scope, [], [])
        x = self.add(graph, "MatMul", self.dice.choice(visible), self.dice.normal(0, 0.4, (WIDTH, WIDTH)))
        x = self.add(graph, "Tanh", x)
        if depth == 3 or (depth and self.dice.random() < 0.6):
            condition = getattr(self, self.dice.choice(self.conditions))(graph, x)
            sides = {
                side: self.block([*visible, x], f"{scope}/in", depth - 1) for side in ("then_branch", "else_branch")
            }
            x = self.add(graph, "If", condition, **sides)
        graph.output.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [None, WIDTH]))
        return graph

    def by_rate(self, graph, _):
        return self.add(graph, "Equal", "rate", np.int64(16000))

    def by_flag(self, graph, _):
        return self.add(graph, "Not", "flag")

    def by_list(self, graph, _):
        return self.add(graph, "Greater", self.add(graph, "ReduceMax", "gains", keepdims=0), np.float32(1))

    def by_shape(self, graph, x):
        size = self.add(graph, "Gather", self.add(graph, "Shape", x), self.dice.integers(2))
        return self.add(graph, "Equal", size, np.int64(1))

    def by_result(self, graph, x):
        return self.add(graph, "Greater", self.add(graph, "ReduceMean", x), np.float32(0))

    def add(self, graph, op, *inputs, **attributes):
        result = f"{graph.name}/{len(graph.node)}"
        names = []
        for each in inputs:
            if isinstance(each, str):
                names.append(str(each))
            else:
                values = np.asarray(each)
                values = values.astype(np.float32) if values.dtype.kind == "f" else values
                names.append(f"{result}/k")
                graph.initializer.append(numpy_helper.from_array(values, names[-1]))
        graph.node.append(helper.make_node(op, names, [result], name=result, **attributes))
        return result


def imported(out, model, **shapes):
    files = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    import_model(out, Import(model=files, main="m.onnx", shapes=Shapes(**shapes)))
    return Signature.read(out / Signature.FILE)


def operators(path):
    return {node.op_type for node in nested_nodes(onnx.load(path).graph.node)}


def assert_agrees(out, source, settings, width=WIDTH):
    """Holds the import's head and tail to the source, on samples that take each side of most branches."""
    original = Session(source, optimize=False)
    parts = [Session(path) for path in (out / "model.onnx", out / "tail.onnx") if path.exists()]
    for x in np.random.default_rng(1).normal(0, 1, (16, 1, width)).astype(np.float32):
        found = {"x": x}
        for part in parts:
            found = part(found)
        for name, expected in original({"x": x, **settings}).items():
            np.testing.assert_allclose(found[name], expected, atol=1e-5, strict=True)


def drawn_settings(dice):
    values = {"rate": int(dice.choice([8000, 16000])), "flag": bool(dice.integers(2)), "gains": [dice.random(), 0.5]}
    values["gains"][0] *= 2
    arrays = {
        "rate": np.array(values["rate"]),
        "flag": np.array([values["flag"]]),
        "gains": np.array([values["gains"]], np.float32),
    }
    return values, arrays


@pytest.mark.parametrize("seed", range(8))
def test_branches_on_constants_and_shapes_are_folded(out, seed):
    program = Program(seed, ["by_rate", "by_flag", "by_list", "by_shape"])
    source = program.model()
    values, arrays = drawn_settings(program.dice)
    signature = imported(out, source, constants=values, tables=tuple(values))
    assert [each.name for each in signature.inputs] == ["x"]
    assert signature.operators.keys() == {"Gemm", "Tanh"}
    assert not (out / "tail.onnx").exists()
    assert_agrees(out, source, arrays)


@pytest.mark.parametrize("seed", range(8))
def test_the_host_chooses_between_branches_on_results_and_runs_no_layer(out, seed):
    program = Program(seed, ["by_result", "by_result", "by_rate", "by_shape"] if seed else ["by_result"])
    source = program.model()
    values, arrays = drawn_settings(program.dice)
    signature = imported(out, source, constants=values, tables=tuple(values))
    assert signature.operators.keys() <= {"Gemm", "Tanh", "ReduceMean"}
    if "ReduceMean" in signature.operators:
        assert "Where" in operators(out / "tail.onnx")
        assert operators(out / "tail.onnx").isdisjoint(["If", *LAYERS])
    assert_agrees(out, source, arrays)


def gated(then_nodes, constants=()):
    """Makes a model that gives its first layer's result, or where that is high, what these nodes make of it."""
    program = Program(0, [])
    graph = helper.make_graph([], "top", [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, WIDTH])], [])
    first = program.add(graph, "MatMul", "x", program.dice.normal(0, 0.4, (WIDTH, WIDTH)))
    graph.node.append(helper.make_node("Tanh", [first], ["first"]))
    result = [helper.make_tensor_value_info("side", TensorProto.FLOAT, [1, WIDTH])]
    stored = [numpy_helper.from_array(values, name) for name, values in constants]
    sides = {
        "then_branch": helper.make_graph(then_nodes, "then", [], result, stored),
        "else_branch": helper.make_graph([helper.make_node("Identity", ["first"], ["side"])], "else", [], result),
    }
    y = program.add(graph, "If", program.by_result(graph, "first"), **sides)
    graph.output.append(helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, WIDTH]))
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def test_a_branch_on_the_host_may_read_the_input_again(out):
    source = gated([helper.make_node("Mul", ["x", "first"], ["side"])])
    assert "If" not in imported(out, source).operators
    assert "If" in operators(out / "tail.onnx")
    assert_agrees(out, source, {})


def test_a_branch_that_its_condition_guards_is_not_always_run(out):
    nodes = [
        helper.make_node("Cast", ["first"], ["places"], to=TensorProto.INT64),
        helper.make_node("Gather", ["table", "places"], ["rows"]),
        helper.make_node("MatMul", ["rows", "weights"], ["side"]),
    ]
    source = gated(nodes, [("table", np.ones(3, np.float32)), ("weights", np.eye(WIDTH, dtype=np.float32))])
    assert "If" in imported(out, source).operators
    assert_agrees(out, source, {})


def test_a_branch_on_an_input_without_a_value_asks_for_the_lines(out):
    signature = imported(out, Program(0, ["by_rate"]).model())
    with pytest.raises(
        BuildError, match=r"(?s)vad branches on its input 'rate'.*\n  \[models.vad.feed.rate\]\n  value = 16000$"
    ):
        require_constants("vad", signature)


def test_an_input_with_a_table_of_its_own_is_data(out):
    signature = imported(out, Program(0, ["by_rate"]).model(), tables=("rate",))
    assert signature.guessed_constants is None
    assert "rate" in [each.name for each in signature.inputs]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3, "float32", 3.0),
        (0.1, "float16", np.float16(0.1)),
        (2.0, "int32", 2),
        (1, "bool", True),
        ("en", "object", "en"),
    ],
)
def test_a_value_takes_the_type_of_its_input(value, dtype, expected):
    np.testing.assert_array_equal(
        constant_array("k", value, [1, 2], dtype), np.full((1, 2), expected, dtype), strict=True
    )


@pytest.mark.parametrize(
    ("value", "dtype"), [(1.5, "int64"), (300, "uint8"), (2, "bool"), (1e6, "float16"), ("1", "int64"), (1, "object")]
)
def test_a_value_that_its_input_cannot_hold_is_refused(value, dtype):
    with pytest.raises(BuildError, match="gives the input 'k' the value"):
        constant_array("k", value, [], dtype)


@pytest.mark.parametrize("value", [[], [[1], [1, 2]], [1, [2]], {"a": 1}])
def test_a_value_must_be_an_array(value):
    with pytest.raises(ValueError, match="should be"):
        shape_of_constant(value)


@pytest.mark.parametrize(
    ("shapes", "declared", "closed"),
    [
        (Shapes(windows={"a": 576}), [None, None], [1, 576]),
        (Shapes(windows={"a": 576}), [None], [576]),
        (Shapes(windows={"a": 576}), [None, None, 1], [1, 576, 1]),
        (Shapes(windows={"a": 576}), [None, 576], [1, 576]),
        (Shapes(windows={"a": 576}), None, [1, 576]),
        (Shapes(states={"a": "next"}), [2, None, 128], [2, 1, 128]),
        (Shapes(constants={"a": [1, 2, 3]}), [None, None], [1, 3]),
        (Shapes(constants={"a": False}), [None], [1]),
    ],
)
def test_feed_tables_close_shapes(shapes, declared, closed):
    assert shapes.close("a", declared) == closed


def test_tables_that_cannot_close_a_shape_are_refused():
    with pytest.raises(BuildError, match=r"(?s)its state 'a' open: 2 x \? x \?.*Set shapes"):
        Shapes(states={"a": "next"}).close("a", [2, None, None])
    with pytest.raises(BuildError, match="of the shape 3, but it is 1 x 2"):
        Shapes(constants={"a": [1, 2, 3]}).close("a", [1, 2])
    with pytest.raises(BuildError, match="Did you mean 'sr'"):
        Shapes(constants={"src": 1}).check_names(["input", "sr"])
