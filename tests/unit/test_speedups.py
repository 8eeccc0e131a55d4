"""Each rewrite for speed gives the same values wherever it offers itself, whatever a cost model would say."""

import numpy as np
import onnx
import pytest

from tests.kit.generator.sketch import Sketch
from tests.kit.speedups import SHOWCASES, activated, shaped
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index, copy_of, shape_of, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.speedups.draft import Draft
from toolchain.onnx_graph.speedups.gathering import gather_patches
from toolchain.onnx_graph.speedups.linear_pairs import join_linear_pair
from toolchain.onnx_graph.speedups.packing import pack_pixels
from toolchain.onnx_graph.speedups.pools import chain_pools
from toolchain.onnx_graph.speedups.search import STAGES
from toolchain.onnx_graph.speedups.selections import read_whole
from toolchain.onnx_graph.speedups.splits import split_layer
from toolchain.onnx_graph.speedups.squeezes import shorten_squeeze
from toolchain.onnx_graph.speedups.subpixels import enlarge_last
from toolchain.onnx_graph.speedups.sums import fold_sum
from toolchain.onnx_graph.speedups.trial import Trial

SPEEDUPS = [speedup for stage in STAGES for speedup in stage]
SEEDS = 16


def offered(speedup, model):
    graph = Draft.from_model(model)
    changes = [change for node in graph.nodes for change in speedup(node, graph)]
    return [(change, Trial(change, graph, lambda _: []).applied().model()) for change in changes]


def values_in(model, feed):
    return next(activations(model, [name for node in model.graph.node for name in node.output], [feed]))


def assert_sound(model):
    """It is valid, its nodes have names of their own, and it states the shapes that inference would give."""
    assert len({node.name for node in model.graph.node}) == len(model.graph.node)
    bare = copy_of(model)
    del bare.graph.value_info[:]
    onnx.checker.check_model(bare, full_check=True)
    stated = Index(model.graph)
    inferred = with_shapes(bare).graph.value_info
    assert all(stated.shape(value.name) == shape_of(value) for value in inferred)


@pytest.mark.parametrize("speedup", SPEEDUPS, ids=lambda speedup: speedup.__name__)
def test_every_tensor_keeps_its_values(speedup):
    seeds_with_a_change = 0
    for seed in range(SEEDS):
        model, feed = SHOWCASES[speedup](seed)
        before = values_in(model, feed)
        results = offered(speedup, model)
        seeds_with_a_change += bool(results)
        for change, faster in results:
            assert_sound(faster)
            assert faster.graph.output == model.graph.output
            after = values_in(faster, feed)
            for name in before.keys() & after.keys():
                np.testing.assert_allclose(after[name], before[name], rtol=1e-4, atol=1e-4, err_msg=f"{seed}: {name}")
            for name in change.sources.keys() & after.keys():
                known = np.unique(np.append(before[change.sources[name]], 0))  # a patch may hold padding
                nearest = np.abs(np.unique(after[name])[:200, None] - known).min(axis=1)
                assert nearest.max() < 1e-4, f"{seed}: {name}"
    assert seeds_with_a_change >= SEEDS // 2


@pytest.mark.parametrize("seed", range(12))
def test_rewrites_hold_on_top_of_each_other(seed):
    dice = np.random.default_rng(seed)
    model, feed = SHOWCASES[(pack_pixels, fold_sum, read_whole)[seed % 3]](seed + SEEDS)
    expected = Session(model, optimize=False)(feed)
    for position in dice.integers(len(SPEEDUPS), size=16):
        if results := offered(SPEEDUPS[position], model):
            _, model = results[dice.integers(len(results))]
    assert_sound(model)
    for name, found in Session(model)(feed).items():
        np.testing.assert_allclose(found, expected[name], rtol=2e-4, atol=2e-4)


def padded_after_a_bias(g):
    return [g.conv(g.op("Conv", "x", g.gain(4, 4, 1, 1), g.bias(4)), side=3)]


def read_between(g):
    first = g.conv("x")
    return [g.conv(first), first]


def narrow_output(g):
    return [activated(g, g.conv("x"))]


def odd_width(g):
    return [g.conv(g.conv("x", strides=[1, 3]), 32, strides=[2, 2])]


def sum_that_is_an_output(g):
    total = g.op("Add", "x", g.conv("x"))
    return [g.conv(g.op("Concat", "x", total, axis=1)), total]


def sum_before_an_activation(g):
    return [g.conv(g.op("Relu", g.op("Concat", "x", g.op("Add", "x", g.conv("x")), axis=1)))]


def split_of_two_layers(g):
    return g.split(g.op("Add", g.conv("x"), g.conv("x")), [2, 2], axis=1)


def split_of_rows(g):
    return [g.conv(each) for each in g.split(g.conv("x"), [4, 4], axis=2)]


def pools_off_centre(g):
    small = g.op("MaxPool", "x", kernel_shape=[3, 3], pads=[2, 2, 0, 0])
    return [small, g.op("MaxPool", "x", kernel_shape=[5, 5], pads=[2, 2, 2, 2])]


def overlapping_blocks(g):
    return [g.op("Sigmoid", g.op("ConvTranspose", "x", g.gain(4, 1, 3, 3), strides=[2, 2]))]


def mean_read_twice(g):
    mean = g.op("GlobalAveragePool", "x")
    return [g.conv(mean), g.op("Relu", mean)]


def dilated(g):
    return [g.conv("x", side=3, dilations=[2, 2])]


@pytest.mark.parametrize(
    ("speedup", "draw"),
    [
        (join_linear_pair, padded_after_a_bias),
        (join_linear_pair, read_between),
        (pack_pixels, narrow_output),
        (pack_pixels, odd_width),
        (fold_sum, sum_that_is_an_output),
        (fold_sum, sum_before_an_activation),
        (split_layer, split_of_two_layers),
        (split_layer, split_of_rows),
        (read_whole, split_of_rows),
        (chain_pools, pools_off_centre),
        (enlarge_last, overlapping_blocks),
        (shorten_squeeze, mean_read_twice),
        (gather_patches, dilated),
    ],
    ids=lambda function: function.__name__,
)
def test_a_near_miss_is_left_alone(speedup, draw):
    g = Sketch(0, (1, 4, 8, 8))
    model, _ = shaped(g, *draw(g))
    assert offered(speedup, model) == []
