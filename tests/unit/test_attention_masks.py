"""A mask's huge values are brought within float16 at import, with equal answers, and stay out of int8."""

from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from kit.generator.sketch import Sketch
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.onnx_graph.masks import masked_tensors
from toolchain.onnx_graph.rewrites.canonical import canonical
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.selection import int8_nodes, touched_by
from toolchain.targets.onnx.workers.float16 import in_float16

SHAPE = [1, 2, 8, 8]
LOWEST = float(np.finfo(np.float32).min)


def is_shut(g):
    return g.op("Greater", "x", 0.7)


def ones_where_shut(g):
    return g.op("Cast", is_shut(g), to=TensorProto.FLOAT)


MASKS = {
    "times the lowest float": lambda g, scores: g.op("Add", scores, g.op("Mul", ones_where_shut(g), LOWEST)),
    "less a billion": lambda g, scores: g.op("Sub", scores, g.op("Mul", 1e9, ones_where_shut(g))),
    "filled with minus infinity": lambda g, scores: g.op("Where", is_shut(g), -np.inf, scores),
    "scaled afterwards": lambda g, scores: g.op("Div", g.op("Where", is_shut(g), LOWEST, scores), 8.0),
    "a fixed triangle": lambda g, scores: g.op("Add", scores, np.triu(np.full((8, 8), -np.inf, np.float32), 1)),
}


def attention(mask):
    g = Sketch(0, SHAPE)
    scores = g.op("MatMul", "x", g.dice.normal(size=(8, 8)).astype(np.float32))
    weights = g.op("Softmax", mask(g, scores), axis=-1)
    x = g.dice.random(SHAPE, np.float32)
    x[..., 0] = 0  # so that no row is shut out altogether
    return g.model(g.op("MatMul", weights, "x")), {"x": x}


def largest_constant(model):
    return max(np.abs(numpy_helper.to_array(each)).max() for each in model.graph.initializer)


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_fits_float16_and_gives_the_same_answers(name):
    model, feed = attention(MASKS[name])
    (expected,) = Session(model, optimize=False)(feed).values()
    imported = canonical(copy_of(model), feed)
    assert largest_constant(imported) == 1e4
    (found,) = Session(imported, optimize=False)(feed).values()
    np.testing.assert_allclose(found, expected, atol=1e-6)
    (in_half,) = ReferenceEvaluator(in_float16(imported, [])).run(None, feed)
    np.testing.assert_allclose(in_half, expected, atol=5e-3)


@pytest.mark.parametrize("name", MASKS)
def test_no_integer_node_touches_a_mask(name):
    model, feed = attention(MASKS[name])
    graph = canonical(model, feed).graph
    index = Index(graph)
    masked = masked_tensors(index)
    assert masked
    assert masked.isdisjoint(touched_by(int8_nodes(graph, index, set()), graph))


@pytest.mark.parametrize(
    "use",
    [
        lambda g, scores: g.op("Softmax", g.op("Mul", scores, 1e5), axis=-1),
        lambda g, scores: g.op("Tanh", g.op("Add", scores, g.op("Mul", ones_where_shut(g), -1e9))),
        lambda g, scores: g.op("Where", is_shut(g), -1e9, scores),
    ],
)
def test_a_huge_constant_that_is_no_mask_is_not_taken_for_one(use):
    g = Sketch(0, SHAPE)
    scores = g.op("MatMul", "x", g.dice.normal(size=(8, 8)).astype(np.float32))
    assert not masked_tensors(Index(with_shapes(g.model(use(g, scores))).graph))


def test_a_mask_that_is_filled_in_is_added_and_made_once_for_all_layers():
    g = Sketch(0, SHAPE)
    padding = g.op("Greater", g.op("ReduceMean", "x", axes=[1, 2]), 0.55)
    spread = g.op("Expand", padding, np.array(SHAPE))
    values = "x"
    for _ in range(2):
        scores = g.op("MatMul", values, g.dice.normal(size=(8, 8)).astype(np.float32))
        values = g.op("MatMul", g.op("Softmax", g.op("Where", spread, LOWEST, scores), axis=-1), "x")
    model = g.model(values)
    feed = {"x": g.dice.random(SHAPE, np.float32)}
    (expected,) = Session(model, optimize=False)(feed).values()

    imported = canonical(model, feed)
    operators = Counter(node.op_type for node in imported.graph.node)
    assert (operators["Where"], operators["Expand"], operators["Cast"], operators["Add"]) == (0, 0, 1, 2)
    (found,) = Session(imported, optimize=False)(feed).values()
    np.testing.assert_allclose(found, expected, atol=1e-6)
