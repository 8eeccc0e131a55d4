"""Each rewrite keeps a graph's outputs, on spellings that are written out."""

import numpy as np
import pytest

from kit.generator.sketch import Sketch
from kit.rewrites import only, operators, rewritten
from toolchain.onnx_graph.index import Index, attribute, names_of, shape_of


def test_padding_counts_in_an_average_and_the_overhang_does_not():
    g = Sketch(0, (1, 2, 8, 8), 19)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    graph = rewritten(g, g.op("AveragePool", "x", ceil_mode=1, count_include_pad=1, **window))
    assert attribute(only(graph, "AveragePool"), "pads") == [1, 1, 2, 2]
    assert Index(graph).constant(only(graph, "Mul").input[1])[0, 0, -2:, -2:].tolist() == [[1, 1.5], [1.5, 2.25]]


def test_shapes_are_the_runtimes_where_inference_counts_one_window_more():
    g = Sketch(0, (1, 2, 5, 5), 13)
    pooled = g.op("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    graph = rewritten(g, g.op("Add", pooled, g.op("Cast", g.op("Gather", g.op("Shape", pooled), 2), to=1)))
    assert shape_of(graph.output[0]) == [1, 2, 3, 3]
    assert Index(graph).constant(only(graph, "Add").input[1]) == 3


@pytest.mark.parametrize(
    ("curve", "op", "settings", "absorbed"),
    [
        ("Tanh", "AveragePool", {}, True),
        ("Tanh", "AveragePool", {"pads": [1, 0, 0, 0], "count_include_pad": 1}, True),
        ("Tanh", "AveragePool", {"pads": [1, 0, 0, 0]}, False),
        ("Relu", "MaxPool", {}, True),
        ("Tanh", "MaxPool", {}, False),
    ],
)
def test_zeros_join_a_pool_only_if_it_treats_its_own_padding_alike(curve, op, settings, absorbed):
    g = Sketch(0, (1, 2, 7, 7))
    padded = g.op("Pad", g.op(curve, "x"), [0, 0, 1, 1] * 2, 0.0)
    graph = rewritten(g, g.op(op, padded, kernel_shape=[3, 3], strides=[2, 2], **settings))
    assert ("Pad" not in operators(graph)) == absorbed


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("spelling", ["MatMul", "transposed", "Gemm"])
def test_a_quantized_dense_layer_is_one_gemm(spelling, per_channel):
    g = Sketch(0, (1, 12))
    scale = (g.gain(5) if per_channel else np.array(1.0)) / 100
    flipped = spelling == "transposed"
    x = g.op("DequantizeLinear", g.op("QuantizeLinear", "x", 0.02, np.uint8(128)), 0.02, np.uint8(128))
    integers = g.dice.integers(-127, 128, (5, 12) if flipped else (12, 5), np.int8)
    weights = g.op("DequantizeLinear", integers, scale, np.zeros(scale.shape, np.int8), axis=int(not flipped))
    bias = g.op("DequantizeLinear", g.dice.integers(-999, 999, (1, 5), np.int32), scale * 0.02)
    weights = g.transpose(weights, 1, 0) if flipped else weights
    y = g.op("Gemm", x, weights, bias) if spelling == "Gemm" else g.op("Add", bias, g.op("MatMul", x, weights))
    graph = rewritten(g, y)
    assert operators(graph) == {"QuantizeLinear": 1, "DequantizeLinear": 3, "Gemm": 1}
    assert [Index(graph).shape(name) for name in only(graph, "Gemm").input[1:]] == [[5, 12], [5]]


def test_a_resize_whose_size_inference_rounds_down():
    g = Sketch(0, (1, 2, 10, 12))
    assert shape_of(rewritten(g, g.op("Resize", "x", "", [1, 1, 0.7, 0.7], mode="linear")).output[0]) == [1, 2, 7, 8]


def test_a_sum_of_three_is_two_additions():
    g = Sketch(0, (1, 5))
    assert operators(rewritten(g, g.op("Sum", "x", g.op("Relu", "x"), g.op("Tanh", "x"))))["Add"] == 2


def test_a_layer_answers_to_the_names_of_what_it_absorbed():
    g = Sketch(0, (1, 3, 8, 8))
    y = g.op("Add", g.op("Mul", g.conv(g.op("Pad", "x", [0, 0, 1, 1] * 2)), 2.0), 1.0)
    (conv,) = rewritten(g, y).node
    assert conv.name == "Conv_1" and set(names_of(conv)) >= {"Pad_0", "Mul_2", "Add_3"}


@pytest.mark.parametrize("is_of_x", [True, False])
def test_a_prelu_that_is_written_with_abs_is_one_node(is_of_x):
    g = Sketch(0, (1, 3, 4, 4))
    doubled = g.op("Sub", "x", g.op("Abs", "x" if is_of_x else g.op("Tanh", "x")))
    negative = g.op("Mul", g.op("Mul", g.gain(1, 3, 1, 1), doubled), 0.5)
    graph = rewritten(g, g.op("Add", g.op("Relu", "x"), negative))
    assert (list(operators(graph)) == ["PRelu"]) == is_of_x
