"""Each rewrite keeps a graph's outputs, on seeded spellings of its subject, and leaves the one spelling."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kit.generator import curves, heads, layers, movements
from kit.generator.sketch import Sketch
from kit.rewrites import only, operators, rewritten
from toolchain.onnx_graph.index import Index, attribute, shape_of

SKETCHES = st.builds(
    Sketch, st.integers(0, 10**6), st.sampled_from([(1, 4, 9, 12), (1, 6, 6, 6)]), st.sampled_from([11, 13, 17, 19])
)
seeded = settings(max_examples=20)


@pytest.mark.parametrize("block", [layers.convolution, layers.transposed_convolution, layers.pool])
@settings(max_examples=40)
@given(SKETCHES)
def test_a_window_is_stated_in_full(block, g):
    for node in rewritten(g, block(g, "x")).node:
        given = {each.name for each in node.attribute}
        if node.op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
            assert given >= {"kernel_shape", "strides", "pads"}
        assert given.isdisjoint({"auto_pad", "ceil_mode", "output_shape"})


@seeded
@given(SKETCHES)
def test_a_pad_only_adds_and_names_no_zero(g):
    graph = rewritten(g, layers.pad(g, "x"))
    pad = only(graph, "Pad")
    index = Index(graph)
    assert index.constant(pad.input[1]).min() == 0
    assert all(index.constant(name) != 0 for name in pad.input[2:])


@settings(max_examples=40)
@given(SKETCHES, st.sampled_from([[1, -1], [3, -1], [2, 3, -1]]))
def test_a_dense_layer_is_one_gemm(g, shape):
    graph = rewritten(g, heads.linear(g, g.op("Reshape", "x", shape), 5))
    gemm = only(graph, "Gemm")
    index = Index(graph)
    usual = {"alpha": 1, "beta": 1, "transA": 0}
    assert {name: attribute(gemm, name, value) for name, value in usual.items()} == usual
    assert (attribute(gemm, "transB"), index.shape(gemm.input[1])[0], index.shape(gemm.input[2])) == (1, 5, [5])


@settings(max_examples=60)
@given(SKETCHES)
def test_a_resize_has_scales_unless_its_sizes_say_the_same(g):
    graph = rewritten(g, layers.resize(g, "x"))
    resize = only(graph, "Resize")
    index = Index(graph)
    ratios = np.divide(shape_of(graph.output[0]), g.shape("x"))
    assert len(graph.node) == 1 and attribute(resize, "coordinate_transformation_mode") != b"pytorch_half_pixel"
    if (ratios % 1 == 0).all():
        assert index.constant(resize.input[2]).tolist() == ratios.tolist()
    elif attribute(resize, "mode") != b"nearest" and len(resize.input) == 3:
        assert not np.allclose(index.constant(resize.input[2]), ratios)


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
