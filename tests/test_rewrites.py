"""Each rewrite keeps a graph's outputs, on seeded spellings of its subject, and leaves the one spelling."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kit.generator import curves, heads, layers, movements
from kit.generator.sketch import Sketch
from toolchain.graphs.index import Index, attribute, copy_of, names_of, shape_of
from toolchain.graphs.rewrites.canonical import canonical
from toolchain.graphs.runtime import Session
from toolchain.sources.opsets import to_supported_opset

SKETCHES = st.builds(
    Sketch, st.integers(0, 10**6), st.sampled_from([(1, 4, 9, 12), (1, 6, 6, 6)]), st.sampled_from([11, 13, 17, 19])
)
seeded = settings(max_examples=20)


def rewritten(g, *outputs):
    """The canonical graph, once it is known to give the same values, also with onnxruntime's optimiser."""
    source = g.model(*outputs)
    result = canonical(to_supported_opset(copy_of(source)), g.feed)
    feed = {"x": g.dice.normal(0, 2, g.shape("x")).astype(np.float32)}
    expected = Session(source, optimize=False)(feed)
    for optimize in (False, True):
        for name, found in Session(result, optimize=optimize)(feed).items():
            np.testing.assert_allclose(found, expected[name], rtol=2e-4, atol=2e-4, strict=True)
    inferred = copy_of(result)
    del inferred.graph.value_info[:]
    onnx.checker.check_model(inferred, full_check=True)  # so a compiler infers the shapes that the runtime gives
    return result.graph


def operators(graph):
    return Counter(node.op_type for node in graph.node)


def only(graph, op):
    (node,) = (node for node in graph.node if node.op_type == op)
    return node


@pytest.mark.parametrize("block", [layers.convolution, layers.transposed_convolution, layers.pool])
@settings(max_examples=40)
@given(SKETCHES)
def test_a_window_is_stated_in_full(block, g):
    for node in rewritten(g, block(g, "x")).node:
        given = {each.name for each in node.attribute}
        if node.op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
            assert given >= {"kernel_shape", "strides", "pads"}
        assert given.isdisjoint({"auto_pad", "ceil_mode", "output_shape"})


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


@seeded
@given(SKETCHES)
def test_a_pad_only_adds_and_names_no_zero(g):
    graph = rewritten(g, layers.pad(g, "x"))
    pad, index = only(graph, "Pad"), Index(graph)
    assert index.constant(pad.input[1]).min() == 0
    assert all(index.constant(name) != 0 for name in pad.input[2:])


@settings(max_examples=40)
@given(SKETCHES, st.sampled_from([[1, -1], [3, -1], [2, 3, -1]]))
def test_a_dense_layer_is_one_gemm(g, shape):
    graph = rewritten(g, heads.linear(g, g.op("Reshape", "x", shape), 5))
    gemm, index = only(graph, "Gemm"), Index(graph)
    usual = {"alpha": 1, "beta": 1, "transA": 0}
    assert {name: attribute(gemm, name, value) for name, value in usual.items()} == usual
    assert (attribute(gemm, "transB"), index.shape(gemm.input[1])[0], index.shape(gemm.input[2])) == (1, 5, [5])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("spelling", ["MatMul", "transposed", "Gemm"])
def test_a_quantized_dense_layer_is_one_gemm(spelling, per_channel):
    g = Sketch(0, (1, 12))
    scale, flipped = (g.gain(5) if per_channel else np.array(1.0)) / 100, spelling == "transposed"
    x = g.op("DequantizeLinear", g.op("QuantizeLinear", "x", 0.02, np.uint8(128)), 0.02, np.uint8(128))
    integers = g.dice.integers(-127, 128, (5, 12) if flipped else (12, 5), np.int8)
    weights = g.op("DequantizeLinear", integers, scale, np.zeros(scale.shape, np.int8), axis=int(not flipped))
    bias = g.op("DequantizeLinear", g.dice.integers(-999, 999, (1, 5), np.int32), scale * 0.02)
    weights = g.transpose(weights, 1, 0) if flipped else weights
    y = g.op("Gemm", x, weights, bias) if spelling == "Gemm" else g.op("Add", bias, g.op("MatMul", x, weights))
    graph = rewritten(g, y)
    assert operators(graph) == {"QuantizeLinear": 1, "DequantizeLinear": 3, "Gemm": 1}
    assert [Index(graph).shape(name) for name in only(graph, "Gemm").input[1:]] == [[5, 12], [5]]


@settings(max_examples=60)
@given(SKETCHES)
def test_a_resize_has_scales_unless_its_sizes_say_the_same(g):
    graph = rewritten(g, layers.resize(g, "x"))
    resize, index = only(graph, "Resize"), Index(graph)
    ratios = np.divide(shape_of(graph.output[0]), g.shape("x"))
    assert len(graph.node) == 1 and attribute(resize, "coordinate_transformation_mode") != b"pytorch_half_pixel"
    if (ratios % 1 == 0).all():
        assert index.constant(resize.input[2]).tolist() == ratios.tolist()
    elif attribute(resize, "mode") != b"nearest" and len(resize.input) == 3:
        assert not np.allclose(index.constant(resize.input[2]), ratios)


def test_a_resize_whose_size_inference_rounds_down():
    g = Sketch(0, (1, 2, 10, 12))
    assert shape_of(rewritten(g, g.op("Resize", "x", "", [1, 1, 0.7, 0.7], mode="linear")).output[0]) == [1, 2, 7, 8]


@pytest.mark.parametrize("block", [movements.pixel_shuffle, movements.pixel_unshuffle, movements.repeat])
@seeded
@given(SKETCHES)
def test_pixels_move_without_a_fifth_axis(block, g):
    graph = rewritten(g, g.op("Relu", block(g, "x")))
    assert operators(graph).keys().isdisjoint({"Reshape", "Transpose", "Tile"})
    assert operators(graph)["Resize"] == (block is movements.repeat)
    assert all(attribute(node, "mode") != b"CRD" for node in graph.node)


@pytest.mark.parametrize(
    ("block", "names"),
    [
        (curves.hard_swish, {"HardSwish"}),
        (curves.hard_sigmoid, {"HardSigmoid"}),
        (curves.leaky, {"LeakyRelu", "PRelu"}),
        (curves.clip, {"Relu", "Clip"}),
    ],
)
@settings(max_examples=30)
@given(SKETCHES)
def test_an_activation_is_one_node(block, names, g):
    convolution, activation = rewritten(g, block(g, "x")).node
    assert convolution.op_type == "Conv" and activation.op_type in names


@seeded
@given(SKETCHES, st.sampled_from([2.0, 3.0]), st.sampled_from([5.0, 6.0]), st.sampled_from([5.0, 6.0]))
def test_what_only_resembles_hard_swish_is_not_taken_for_it(g, shift, top, divisor):
    assume((shift, top, divisor) != (3, 6, 6))
    y = g.op("Div", g.op("Mul", "x", g.op("Clip", g.op("Add", "x", shift), 0.0, top)), divisor)
    assert "HardSwish" not in operators(rewritten(g, y))


@settings(max_examples=60)
@given(SKETCHES)
def test_constants_fold_only_along_channels(g):
    graph = rewritten(g, curves.constants(g, "x"))
    index = Index(graph)
    for conv in (node for node in graph.node if node.op_type == "Conv"):
        for reader in index.consumers[conv.output[0]]:
            shapes = [index.shape(name) for name in reader.input if name in index.constants]
            assert reader.op_type in ("Relu", "Conv") or shapes[0][-1] > 1


@seeded
@given(SKETCHES)
def test_no_batch_norm_is_left(g):
    assert operators(rewritten(g, curves.batch_norm(g, "x"))).keys() <= {"Conv", "Relu"}


@seeded
@given(SKETCHES)
def test_transposes_cancel_around_all_but_a_dense_layer(g):
    found = operators(rewritten(g, movements.channels_last(g, "x")))
    assert found["Transpose"] == 2 * found["Gemm"]


@seeded
@given(SKETCHES)
def test_a_mean_over_pixels_is_a_global_pool(g):
    found = operators(rewritten(g, *heads.classifier(g, "x")))
    assert found.keys().isdisjoint({"ReduceMean", "Expand", "Shape", "MatMul", "BatchNormalization"})


@seeded
@given(SKETCHES)
def test_the_softmax_of_attention_lies_between_its_products(g):
    graph = rewritten(g, movements.attention(g, "x"))
    assert "Flatten" not in operators(graph) and len(Index(graph).shape(only(graph, "Softmax").output[0])) == 4


def test_a_sum_of_three_is_two_additions():
    g = Sketch(0, (1, 5))
    assert operators(rewritten(g, g.op("Sum", "x", g.op("Relu", "x"), g.op("Tanh", "x"))))["Add"] == 2


def test_a_layer_answers_to_the_names_of_what_it_absorbed():
    g = Sketch(0, (1, 3, 8, 8))
    y = g.op("Add", g.op("Mul", g.conv(g.op("Pad", "x", [0, 0, 1, 1] * 2)), 2.0), 1.0)
    (conv,) = rewritten(g, y).node
    assert conv.name == "Conv_1" and set(names_of(conv)) >= {"Pad_0", "Mul_2", "Add_3"}
