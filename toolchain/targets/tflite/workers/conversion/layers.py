"""Convolutions, pooling and dense layers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, with_last
from toolchain.targets.tflite.workers.conversion.finishing import TransposedGrid
from toolchain.targets.tflite.workers.conversion.products import product
from toolchain.targets.tflite.workers.conversion.translation import (
    Laid,
    Translation,
    bordered,
    laid_constant,
    on_grid,
    shaped,
)

Pads = list[tuple[int, int]]


class Window:
    """A sliding window over an NHWC tensor. One over a line becomes one over a single row."""

    def __init__(self, work: Translation, node: NodeProto, x: Laid, kernel: Sequence[int]) -> None:
        self._result = work.shape(node.output[0])
        self.kernel = _two(kernel)
        self.size = _two(x.shape[2:])
        self.new_size = _two(self._result[2:])
        self.strides, self.dilations = (_two(attribute(node, name, [])) for name in ("strides", "dilations"))
        self.tensor = shaped(x.arranged(channels_last(len(x.shape))).tensor, [x.shape[0], *self.size, x.shape[1]])

        reach = (np.array(self.kernel) - 1) * self.dilations + 1
        lacking = np.maximum((np.array(self.new_size) - 1) * self.strides + reach - self.size, 0)
        given = _two(attribute(node, "pads", [])[: len(kernel)], 0)
        rule = attribute(node, "auto_pad", b"NOTSET")
        before = {b"SAME_UPPER": lacking // 2, b"SAME_LOWER": (lacking + 1) // 2}.get(rule, np.array(given))
        self.pads: Pads = list(zip(before.tolist(), np.maximum(lacking - before, 0).tolist(), strict=True))
        fills = np.array_equal(-(-np.array(self.size) // self.strides), self.new_size)
        # None where TFLite's own padding would put the window elsewhere.
        self.padding = "SAME" if fills and np.array_equal(before, lacking // 2) else None
        if not np.any(self.pads):
            self.padding = "VALID"

    def padded(self, value: float = 0) -> Any:
        if self.padding:
            return self.tensor
        return tf.pad(self.tensor, [(0, 0), *self.pads, (0, 0)], constant_values=value)

    def counts(self, margins: Pads) -> Array:
        """Count, for each place of the window, how many of its values lie in the tensor or in these margins."""
        along = []
        for axis, (before, after) in enumerate(margins):
            starts = np.arange(self.new_size[axis]) * self.strides[axis] - self.pads[axis][0]
            along.append(np.minimum(starts + self.kernel[axis], self.size[axis] + after) - np.maximum(starts, -before))
        return np.outer(*along).clip(min=1)

    def result(self, tensor: Any) -> Laid:
        order = channels_last(len(self._result))
        return Laid(shaped(tensor, [self._result[axis] for axis in order]), order)


def convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights = work.constant(node, 1)
    groups = attribute(node, "group", 1)
    window = Window(work, node, x, weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], *window.kernel)
    # The chip dilates both ways alike. Zeros in the kernel make up any difference.
    common = math.gcd(*(step for step, side in zip(window.dilations, window.kernel, strict=True) if side > 1)) or 1
    filters = _spread(weights, [max(step // common, 1) for step in window.dilations]).transpose(2, 3, 1, 0)
    bias = work.constant(node, 2, np.zeros(len(weights), np.float32))
    scales = work.weight_scales(node, len(weights))

    def apply(operation: Callable[..., Any], tensor: Any, filters: Any, bias: Any) -> Any:
        steps = {"strides": [1, *window.strides, 1], "dilations": [1, common, common, 1]}
        return tf.nn.bias_add(operation(input=tensor, filter=filters, padding=window.padding or "VALID", **steps), bias)

    if groups == 1:
        return window.result(apply(tf.raw_ops.Conv2D, window.padded(), on_grid(filters, scales), bias))
    if groups == x.shape[1]:
        by_group = tf.reshape(on_grid(filters, scales), [*filters.shape[:2], groups, len(weights) // groups])
        return window.result(apply(tf.raw_ops.DepthwiseConv2dNative, window.padded(), by_group, bias))
    # TFLite's own grouped convolution is newer than the compiler.
    results = []
    for part, own in zip(tf.split(window.padded(), groups, 3), np.split(np.arange(len(weights)), groups), strict=True):
        own_filters = on_grid(filters[..., own], None if scales is None else scales[own])
        results.append(work.rounded_as(apply(tf.raw_ops.Conv2D, part, own_filters, bias[own]), node.output[0]))
    return window.result(tf.concat(results, 3))


def transposed_convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights = work.constant(node, 1)
    result = work.shape(node.output[0])
    batch, channels = result[:2]
    size = _two(x.shape[2:])
    wanted = _two(result[2:])
    weights = _ungrouped(weights.reshape(*weights.shape[:2], *_two(weights.shape[2:])), attribute(node, "group", 1))
    weights = _spread(weights, _two(attribute(node, "dilations", [])))
    strides = np.array(_two(attribute(node, "strides", [])))
    full = (np.array(size) - 1) * strides + weights.shape[2:]
    surplus = np.maximum(full + _two(attribute(node, "output_padding", []), 0) - wanted, 0)
    implied = surplus // 2 if attribute(node, "auto_pad") == b"SAME_UPPER" else surplus - surplus // 2
    pads = attribute(node, "pads")
    start = np.array(_two(pads[: len(pads) // 2], 0)) if pads and not attribute(node, "output_shape") else implied
    # Rows past the last window hold only the bias. Zeros in the kernel make room for them.
    short = np.maximum(start + wanted - full, 0)
    filters = np.pad(weights, [(0, 0), (0, 0), *((0, each) for each in short)]).transpose(2, 3, 1, 0)
    if (scales := work.weight_scales(node, channels)) is not None:
        work.transposed_grids.append(TransposedGrid(peaks=np.abs(filters).max((0, 1, 3)), scales=scales))
    order = channels_last(len(result))
    tensor = shaped(x.arranged(order).tensor, [batch, *size, x.shape[1]])
    tensor = tf.nn.conv2d_transpose(tensor, filters, [batch, *(full + short), channels], strides.tolist(), "VALID")
    tensor = tf.nn.bias_add(tensor, work.constant(node, 2, np.zeros(channels, np.float32)))
    # Rounding here also keeps a ReLU from being fused in, which would be newer than the compiler.
    tensor = work.rounded_as(tensor, node.output[0])
    if list(full + short) != wanted:
        tensor = tf.slice(tensor, [0, *start, 0], [batch, *wanted, channels])
    return Laid(shaped(tensor, [result[axis] for axis in order]), order)


def max_pooling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    window = Window(work, node, x, attribute(node, "kernel_shape"))
    if window.padding or work.ranges.get(node.input[0], [-1])[0] == 0:
        tensor = window.padded()
    else:  # the chip pads only with zeros, which might win. A copy of the edge never changes a maximum
        tensor = bordered(window.tensor, [(0, 0), *window.pads], "edge")
    return window.result(tf.nn.max_pool2d(tensor, window.kernel, window.strides, window.padding or "VALID"))


def average_pooling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    window = Window(work, node, x, attribute(node, "kernel_shape"))
    name = node.output[0]
    stated = attribute(node, "pads", [])
    beyond = _two(stated[len(stated) // 2 :], 0) if stated else [after for _, after in window.pads]
    margins = list(zip([before for before, _ in window.pads], beyond, strict=True))
    counts = window.counts(margins if attribute(node, "count_include_pad") else [(0, 0)] * 2)
    before, after = (np.ptp(work.ranges.get(each, [0, np.inf])) for each in (node.input[0], name))
    # TFLite's average ignores padding, and has its input's scale. Given a narrower one, it would clip its input.
    if window.padding and np.array_equal(counts, window.counts([(0, 0)] * 2)) and not after < before / 2:
        return window.result(tf.nn.avg_pool2d(window.tensor, window.kernel, window.strides, window.padding))
    if window.kernel == window.size and window.padding == "VALID":
        return window.result(work.rounded_as(tf.reduce_mean(window.tensor, [1, 2], keepdims=True), name))
    filters = np.full((*window.kernel, x.shape[1], 1), 1 / counts.max(), np.float32)
    steps = {"strides": [1, *window.strides, 1], "padding": window.padding or "VALID"}
    tensor = work.rounded_as(tf.raw_ops.DepthwiseConv2dNative(input=window.padded(), filter=filters, **steps), name)
    if counts.min() < counts.max():
        tensor = work.rounded_as(tensor * laid_constant(counts.max() / counts, channels_last(4)), name)
    return window.result(tensor)


def dense(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights = work.constant(node, 1)
    result = work.shape(node.output[0])
    if weights is None or weights.ndim > 2:
        return product(work, node)

    weights = (weights.T if attribute(node, "transB") else weights) * attribute(node, "alpha", 1.0)
    weights = weights[work.shuffles.get(node.input[0], slice(None))]
    bias = np.broadcast_to(work.constant(node, 2, np.float32(0)) * attribute(node, "beta", 1.0), (1, result[-1]))[0]
    x = x.arranged(with_last(x.order, -1))
    rows = int(np.prod(result[:-1]))
    # The chip's dense layer takes one row and one scale. Its convolution takes any rows, and a scale for each output.
    scales = work.weight_scales(node, result[-1])
    filters = on_grid(weights[None, None], None if scales is None else scales * abs(attribute(node, "alpha", 1.0)))
    tensor = tf.nn.conv2d(shaped(x.tensor, [1, 1, rows, len(weights)]), filters, 1, "VALID")
    tensor = tf.nn.bias_add(tensor, bias)
    shape = [result[axis] for axis in x.order]
    return x.holding(tensor if list(tensor.shape) == shape else shaped(work.rounded_as(tensor, node.output[0]), shape))


def _spread(weights: Array, steps: Sequence[int]) -> Array:
    """Write out a dilated kernel with its zeros."""
    sides = [(side - 1) * step + 1 for side, step in zip(weights.shape[2:], steps, strict=True)]
    spread = np.zeros((*weights.shape[:2], *sides), np.float32)
    spread[:, :, :: steps[0], :: steps[1]] = weights
    return spread


def _ungrouped(weights: Array, groups: int) -> Array:
    """Give a transposed convolution's weights one group, with zeros between channels of different groups."""
    parts = weights.reshape(groups, -1, *weights.shape[1:])
    joined: Array = np.einsum("giohw,gk->gikohw", parts, np.eye(groups, dtype=np.float32))
    return joined.reshape(len(weights), -1, *weights.shape[2:])


def _two(sizes: Sequence[int], filler: int = 1) -> list[int]:
    """Extend the sizes of a line to those of an image with a single row."""
    return [filler] * (2 - len(sizes)) + list(sizes)


LAYERS = {
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    "MaxPool": max_pooling,
    "AveragePool": average_pooling,
    "Gemm": dense,
    "MatMul": dense,
}
