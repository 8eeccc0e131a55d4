"""For each rewrite for speed, a small network for each seed in which it is likely to find work."""

import numpy as np

from tests.kit.generator.sketch import Sketch
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.speedups.gathering import gather_patches
from toolchain.onnx_graph.speedups.layouts import keep_channels_first
from toolchain.onnx_graph.speedups.linear_pairs import join_linear_pair
from toolchain.onnx_graph.speedups.packing import pack_pixels
from toolchain.onnx_graph.speedups.pools import chain_pools
from toolchain.onnx_graph.speedups.selections import read_whole
from toolchain.onnx_graph.speedups.space_to_depth import convolve_blocks
from toolchain.onnx_graph.speedups.splits import split_layer
from toolchain.onnx_graph.speedups.squeezes import shorten_squeeze
from toolchain.onnx_graph.speedups.subpixels import enlarge_last
from toolchain.onnx_graph.speedups.sums import fold_sum
from toolchain.onnx_graph.speedups.ungrouping import ungroup


def shaped(g, *outputs):
    return with_shapes(g.model(*outputs)), {"x": g.dice.normal(0, 1, g.feed["x"].shape).astype(np.float32)}


def silu(g, x):
    return g.either_way("Mul", x, g.op("Sigmoid", x))


def activated(g, x):
    channels = g.shape(x)[1]
    return g.pick(
        lambda: silu(g, x),
        lambda: g.op("Relu", x),
        lambda: g.op("Clip", x, "", 0.5),
        lambda: g.op("PRelu", x, g.gain(channels, 1, 1)),
        lambda: g.either_way("Add", g.op("Tanh", x), g.bias(1, channels, 1, 1)),
    )()


def _sketch(seed, channels, rows=(6, 7), columns=(6, 7)):
    dice = np.random.default_rng(seed)
    shape = (1 + (seed % 5 == 4), channels, int(dice.choice(rows)), int(dice.choice(columns)))
    return Sketch(seed, shape, opset=(12, 17)[seed % 2])


def _window(g, x, channels, *, stride=1, group=1):
    """Any kernel, dilation and padding that divides the columns by the stride."""
    kernel = [g.pick(1, 2, 3), g.pick(1, 2, 3, 4)]
    dilation = g.pick(1, 1, 2)
    spare = max(0, (kernel[1] - 1) * dilation - g.pick(0, stride - 1))
    left = int(g.dice.integers(spare + 1))
    pads = [kernel[0] - 1, left, 0, spare - left]
    return g.conv(x, channels, kernel, group, strides=[1, stride], dilations=[1, dilation], pads=pads)


def _split_block(g, x):
    """YOLOv8's: half of a layer's channels go through residual blocks, and all that is made on the way is joined."""
    parts = g.split(activated(g, g.conv(x, 7)), [3, 4], axis=g.pick(1, -3))
    for _ in range(g.pick(1, 2)):
        branch = activated(g, _window(g, parts[-1], 4, group=g.pick(1, 2, 4)))
        parts.append(g.either_way("Add", parts[-1], branch))
    return g.op("Concat", *parts, axis=1)


def narrow_stem(seed):
    g = _sketch(seed, 3, columns=(16, 32))
    x = activated(g, _window(g, "x", 4, stride=g.pick(1, 2)))
    if g.maybe():
        x = g.conv(_split_block(g, x), 4)
    return shaped(g, _window(g, x, 32, stride=g.pick(2, 4), group=g.pick(1, 4)))


def large_kernel(seed):
    g = _sketch(seed, 1 + seed % 3, rows=(9, 12), columns=(11, 16))
    kernel = [g.pick(3, 6, 7), g.pick(2, 5, 8)]
    pads = [int(g.dice.integers(side)) for side in 2 * kernel]
    return shaped(g, g.conv("x", 5, kernel, strides=[g.pick(1, 2), g.pick(1, 2, 4)], pads=pads))


def blocks(seed):
    g = _sketch(seed, 3, rows=(6, 12), columns=(6, 12))
    return shaped(g, g.conv(g.op("SpaceToDepth", "x", blocksize=g.pick(2, 3))))


def grouped(seed):
    g = _sketch(seed, 6)
    return shaped(g, _window(g, "x", g.pick(6, 12), stride=g.pick(1, 2), group=g.pick(2, 3, 6)))


def linear(seed):
    g = _sketch(seed, 4)
    return shaped(g, g.conv(_window(g, "x", 8, stride=g.pick(1, 2), group=g.pick(1, 2, 4)), 5))


def residual(seed):
    g = _sketch(seed, 4)
    if g.maybe(0.7):
        joined = _split_block(g, "x")
    else:
        term = g.conv("x")
        total = g.op("Add", term, g.pick(term, "x"))
        joined = g.op("Concat", total, g.conv("x", 2), *g.pick([], [total]), axis=1)
    return shaped(g, *(_window(g, joined, 3) for _ in range(g.pick(1, 2))))


def split(seed):
    g = _sketch(seed, 4)
    x = _window(g, "x", 9, stride=g.pick(1, 2))
    parts = g.split(activated(g, x) if g.maybe(0.8) else x, g.pick([4, 5], [2, 3, 4]), axis=1)
    return shaped(g, parts[0], g.conv(parts[-1]))


def selected(seed):
    g = _sketch(seed, 8)
    x = g.op("Relu", "x")
    batch, _, rows, columns = g.shape(x)
    if g.maybe(0.6):
        groups = g.op("Reshape", x, [batch, 2, 4, rows, columns])
        x = g.op("Reshape", g.transpose(groups, 0, 2, 1, 3, 4), [batch, 8, rows, columns])
    first, second = g.pick(
        lambda: g.split(x, [4, 4], axis=1),
        lambda: [g.op("Slice", x, [0], [4], [1]), g.op("Slice", x, [-1], [-9], [1], [-2])],
        lambda: [g.op("Gather", x, [0, 1, 2, 3], axis=1), g.op("Gather", x, [7, 7, -2, 1], axis=1)],
    )()
    branch = _window(g, second, 4, group=g.pick(1, 1, 4))
    joined = g.op("Concat", *g.pick([first], [first, second], [second, first]), branch, axis=1)
    return shaped(g, joined, *g.pick([], [first]))


def pyramid(seed):
    g = _sketch(seed, 2, rows=(4, 13), columns=(9, 13))
    reaches = g.dice.permutation([[1, 1], [2, 2], [4, 2], [6, 6]]).tolist()
    pools = [g.op("MaxPool", "x", kernel_shape=[2 * each + 1 for each in reach], pads=2 * reach) for reach in reaches]
    return shaped(g, g.op("Concat", *pools, axis=1))


def squeeze_and_excite(seed):
    g = _sketch(seed, 4, rows=(5, 14, 56), columns=(10, 16, 28))
    gate = g.op("Sigmoid", g.conv(activated(g, g.conv(g.op("GlobalAveragePool", "x"), 2)), 4))
    return shaped(g, g.op("Mul", "x", gate))


def mask_head(seed):
    g = _sketch(seed, 4)
    side = g.pick(2, 3)
    channels = g.pick(1, 2)
    weights = g.weights("x", (4, channels, side, side), 4)
    x = g.op("ConvTranspose", "x", weights, *g.pick([], [g.bias(channels)]), strides=[side, side])
    return shaped(g, activated(g, x))


def channels_last(seed):
    g = _sketch(seed, 4, rows=(4, 5), columns=(4, 6))
    x = silu(g, g.op("Add", g.transpose(g.conv("x"), 0, 2, 3, 1), g.bias(*g.pick([4], [1], [1, 1, 4]))))
    gate = g.conv(g.op("GlobalAveragePool", g.transpose(x, 0, 3, 1, 2)))
    gate = g.pick(
        lambda: g.op("Reshape", gate, [-1, 1, 1, 4]),
        lambda: g.transpose(gate, 0, 2, 3, 1),
        lambda: g.op("Sigmoid", g.op("Reshape", gate, [-1, 1, 1, 4])),
    )()
    gated = g.either_way("Mul", x, gate)
    return shaped(g, g.conv(g.transpose(gated, 0, 3, 1, 2)), *g.pick([], [x], [gated]))


SHOWCASES = {
    keep_channels_first: channels_last,
    convolve_blocks: blocks,
    chain_pools: pyramid,
    join_linear_pair: linear,
    pack_pixels: narrow_stem,
    ungroup: grouped,
    fold_sum: residual,
    split_layer: split,
    read_whole: selected,
    gather_patches: large_kernel,
    enlarge_last: mask_head,
    shorten_squeeze: squeeze_and_excite,
}
