"""Products, convolutions, pools and resizing: the last few layers, where a model is cut before them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolchain.board.arrays import Array
from toolchain.targets.c.workers.syntax import literal
from toolchain.targets.c.workers.tail.movement import padded, picked
from toolchain.targets.c.workers.tail.node import Node, Translator
from toolchain.targets.c.workers.tail.program import Program, Shape, View
from toolchain.targets.c.workers.tail.reductions import MAX, SUM, reduced

MULTIPLY_ADD = "{total} += {a} * {b};"
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _product(program: Program, left: View, right: View) -> View:
    items = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    total = program.filled((*items, left.shape[-2], right.shape[-1]), 0.0)
    program.for_each(MULTIPLY_ADD, total=total.with_axes(-2), a=left.with_axes(-1), b=right.with_axes(-3))
    return total


def _matrix_product(node: Node) -> View:
    left, right = node.inputs()
    if len(left.shape) == 1:
        left = left.with_axes(0)
    if len(right.shape) == 1:
        right = right.with_axes(1)
    return node.program.reshaped(_product(node.program, left, right), node.shape)


def _dense_layer(node: Node) -> View:
    left = node.input(0).moved(np.transpose) if node.attribute("transA") else node.input(0)
    right = node.input(1).moved(np.transpose) if node.attribute("transB") else node.input(1)
    total = _product(node.program, left, right)
    if (alpha := node.attribute("alpha", 1.0)) != 1:
        node.program.for_each(f"{{total}} *= {literal(alpha)};", total=total)
    if node.has(2):
        beta = literal(node.attribute("beta", 1.0))
        node.program.for_each(f"{{total}} += {beta} * {{bias}};", total=total, bias=node.input(2))
    return total


def _windows(node: Node, data: View, kernel: Shape, padding: float) -> View:
    """Returns the windows of a convolution or a pool, as items x channels x the kernel's axes x the result's axes."""
    node.require(node.attribute("auto_pad", "NOTSET") in ("NOTSET", "VALID"), "leaves its padding open")
    node.require_usual(ceil_mode=0)
    rank = len(kernel)
    pads = node.attribute("pads", [0] * 2 * rank)
    strides = node.attribute("strides", [1] * rank)
    dilations = node.attribute("dilations", [1] * rank)
    sides = (side + pads[axis] + pads[axis + rank] for axis, side in enumerate(data.shape[2:]))
    framed = padded(
        node.program,
        data=data,
        before=[0, 0, *pads[:rank]],
        shape=(*data.shape[:2], *sides),
        value=padding,
    )
    reach = tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True))

    def slid(places: Array) -> Array:
        every = sliding_window_view(places, (1, 1, *reach)).squeeze((2 + rank, 3 + rank))
        taps = every[tuple(slice(None, None, step) for step in (1, 1, *strides, *dilations))]
        return np.moveaxis(taps, range(-rank, 0), range(2, 2 + rank))

    return framed.moved(slid)


def _convolve(node: Node) -> View:
    program = node.program
    weights = node.input(1)
    groups = node.attribute("group", 1)
    items, channels, *sides = node.shape
    _, depth, *kernel = weights.shape
    spread = [1] * len(sides)
    windows = _windows(node, node.input(0), tuple(kernel), padding=0.0)
    total = program.filled(node.shape, 0.0)
    # The axes are items, groups, a group's results, a group's inputs, the kernel's and the result's.
    program.for_each(
        MULTIPLY_ADD,
        total=program.reshaped(total, (items, groups, channels // groups, 1, *spread, *sides)),
        a=program.reshaped(windows, (items, groups, 1, depth, *kernel, *sides)),
        b=program.reshaped(weights, (groups, channels // groups, depth, *kernel, *spread)),
    )
    if node.has(2):
        program.for_each("{total} += {bias};", total=total, bias=program.reshaped(node.input(2), (channels, *spread)))
    return total


def _pool_by_maximum(node: Node) -> View:
    node.require(len(node.proto.output) == 1, "also gives places")
    kernel = tuple(node.attribute("kernel_shape"))
    windows = _windows(node, node.input(0), kernel, padding=-math.inf)
    return node.program.reshaped(reduced(node.program, windows, range(2, 2 + len(kernel)), MAX), node.shape)


def _pool_by_mean(node: Node) -> View:
    program = node.program
    data = node.input(0)
    kernel = tuple(node.attribute("kernel_shape"))
    axes = range(2, 2 + len(kernel))
    totals = reduced(program, _windows(node, data, kernel, padding=0.0), axes, SUM)
    ones = program.constant(np.array(1)).broadcast((1, 1, *data.shape[2:]))
    counted = _windows(node, ones, kernel, padding=float(node.attribute("count_include_pad", 0)))
    means = program.compute("{total} / {count}", total=totals, count=reduced(program, counted, axes, SUM))
    return program.reshaped(means, node.shape)


def _resize(node: Node) -> View:
    """Resizes one axis after another."""
    node.require_usual(antialias=0, axes=None)
    mode = node.attribute("mode", "nearest")
    node.require(mode in ("nearest", "linear") and len(node.proto.input) > 2, f"has mode = {mode}, or an old form")
    node.setting(3, "sizes")
    program = node.program
    data = node.input(0)
    scales = node.setting(2, "scales") or np.divide(node.shape, data.shape).tolist()
    for axis, (before, after) in enumerate(zip(data.shape, node.shape, strict=True)):
        if before == after:
            continue
        along_axis = (after, *[1] * (len(node.shape) - axis - 1))
        positions = _source_positions(node, before, after, scales[axis]).clip(0, before - 1).reshape(along_axis)
        if mode == "nearest":
            nearest = ROUNDINGS[node.attribute("nearest_mode", "round_prefer_floor")](positions)
            data = picked(program, data, axis, program.constant(nearest))
        else:
            data = program.compute(
                "{low} + {share} * ({high} - {low})",
                low=picked(program, data, axis, program.constant(np.floor(positions))),
                high=picked(program, data, axis, program.constant(np.ceil(positions))),
                share=program.constant(positions % 1),
            )
    return data


def _source_positions(node: Node, before: int, after: int, scale: float) -> Array:
    """Says where each value of a resized axis comes from. It computes in float32, to round as onnxruntime does."""
    rule = node.attribute("coordinate_transformation_mode", "half_pixel")
    positions = np.arange(after, dtype=np.float32)
    if rule == "asymmetric":
        return positions / np.float32(scale)
    if rule == "align_corners":
        return positions * (before - 1) / max(after - 1, 1)
    node.require(rule in ("half_pixel", "pytorch_half_pixel"), f"places its values by {rule}")
    if rule == "pytorch_half_pixel" and after == 1:
        return positions
    return (positions + 0.5) / np.float32(scale) - 0.5


TRANSLATORS: dict[str, Translator] = {
    "AveragePool": _pool_by_mean,
    "Conv": _convolve,
    "Gemm": _dense_layer,
    "MatMul": _matrix_product,
    "MaxPool": _pool_by_maximum,
    "Resize": _resize,
}
