"""Convolutions, pooling and dense layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.graphs.index import attribute
from toolchain.targets.edgetpu.conversion.axes import channels_last, natural, with_last
from toolchain.targets.edgetpu.conversion.translation import Laid, Translation, shaped

Pads = list[tuple[int, int]]


class Window:
    """A sliding window over an NHWC tensor. One over a line becomes one over a single row."""

    def __init__(self, work: Translation, node: NodeProto, x: Laid, kernel: Sequence[int]) -> None:
        self._result = work.shape(node.output[0])
        self.kernel, self.size, self.new_size = map(_two, (kernel, x.shape[2:], self._result[2:]))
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

    def result(self, tensor: Any) -> Laid:
        order = channels_last(len(self._result))
        return Laid(shaped(tensor, [self._result[axis] for axis in order]), order)


def convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights, groups = work.constant(node, 1), attribute(node, "group", 1)
    window = Window(work, node, x, weights.shape[2:])
    filters = weights.reshape(*weights.shape[:2], *window.kernel).transpose(2, 3, 1, 0)
    bias = work.constant(node, 2, np.zeros(len(weights), np.float32))

    def apply(operation: Callable[..., Any], tensor: Any, filters: Any, bias: Any) -> Any:
        steps = {"strides": [1, *window.strides, 1], "dilations": [1, *window.dilations, 1]}
        return tf.nn.bias_add(operation(input=tensor, filter=filters, padding=window.padding or "VALID", **steps), bias)

    if groups == 1:
        return window.result(apply(tf.raw_ops.Conv2D, window.padded(), filters, bias))
    if groups == x.shape[1]:
        filters = filters.reshape(*window.kernel, groups, -1)
        return window.result(apply(tf.raw_ops.DepthwiseConv2dNative, window.padded(), filters, bias))
    # TFLite's own grouped convolution is newer than the compiler.
    parts = zip(tf.split(window.padded(), groups, 3), np.split(filters, groups, 3), np.split(bias, groups), strict=True)
    results = [work.rounded_as(apply(tf.raw_ops.Conv2D, *part), node.output[0]) for part in parts]
    return window.result(tf.concat(results, 3))


def transposed_convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights, (batch, channels, *wanted) = work.constant(node, 1), work.shape(node.output[0])
    strides = np.array(attribute(node, "strides", [1, 1]))
    full = (np.array(x.shape[2:]) - 1) * strides + weights.shape[2:]
    surplus = np.maximum(full + attribute(node, "output_padding", [0, 0]) - wanted, 0)
    implied = surplus // 2 if attribute(node, "auto_pad") == b"SAME_UPPER" else surplus - surplus // 2
    start = np.array(attribute(node, "pads", implied)[:2])
    # Rows past the last window hold only the bias. Zeros in the kernel make room for them.
    short = np.maximum(start + wanted - full, 0)
    filters = np.pad(weights, [(0, 0), (0, 0), *((0, each) for each in short)]).transpose(2, 3, 1, 0)
    tensor = x.arranged(channels_last(4)).tensor
    tensor = tf.nn.conv2d_transpose(tensor, filters, [batch, *(full + short), channels], strides.tolist(), "VALID")
    tensor = tf.nn.bias_add(tensor, work.constant(node, 2, np.zeros(channels, np.float32)))
    # Rounding here also keeps a ReLU from being fused in, which would be newer than the compiler.
    tensor = work.rounded_as(tensor, node.output[0])
    if list(full + short) != wanted:
        tensor = tf.slice(tensor, [0, *start, 0], [batch, *wanted, channels])
    return Laid(tensor, channels_last(4))


def pooling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    window = Window(work, node, x, attribute(node, "kernel_shape"))
    is_max = node.op_type == "MaxPool"
    pool = tf.nn.max_pool2d if is_max else tf.nn.avg_pool2d
    counts_zeros = bool(attribute(node, "count_include_pad")) and any(attribute(node, "pads", ()))
    never_negative = work.ranges.get(node.input[0], [-1])[0] == 0
    if window.padding and not counts_zeros:
        return window.result(pool(window.tensor, window.kernel, window.strides, window.padding))
    if counts_zeros or (is_max and never_negative):
        tensor = tf.pad(window.tensor, [(0, 0), *window.pads, (0, 0)])
        return window.result(pool(tensor, window.kernel, window.strides, "VALID"))
    # The chip pads only with zeros, but its SAME pooling ignores the border. So pool everywhere, and pick.
    everywhere = pool(window.tensor, window.kernel, 1, "SAME")
    first = [(side - 1) // 2 - before for side, (before, _) in zip(window.kernel, window.pads, strict=True)]
    extent = ((np.array(window.new_size) - 1) * window.strides + 1).tolist()
    picked = tf.slice(everywhere, [0, *first, 0], [x.shape[0], *extent, x.shape[1]])
    return window.result(tf.nn.max_pool2d(picked, 1, window.strides, "VALID"))


def dense(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights, result = work.constant(node, 1), work.shape(node.output[0])
    if weights is None or weights.ndim > 2:
        other = weights if weights is not None else work.values[node.input[1]]
        second = other if weights is not None else other.arranged(natural(len(other.order))).tensor
        return Laid(tf.matmul(x.arranged(natural(len(x.order))).tensor, second), natural(len(result)))

    weights = (weights.T if attribute(node, "transB") else weights) * attribute(node, "alpha", 1.0)
    weights = weights[work.shuffles.get(node.input[0], slice(None))]
    bias = np.broadcast_to(work.constant(node, 2, np.float32(0)) * attribute(node, "beta", 1.0), (1, result[-1]))[0]
    x, rows = x.arranged(with_last(x.order, -1)), int(np.prod(result[:-1]))
    if rows == 1:
        tensor = tf.matmul(shaped(x.tensor, [1, len(weights)]), weights)
    else:  # the chip's dense layer takes one row, and its convolution any number
        tensor = tf.nn.conv2d(shaped(x.tensor, [1, 1, rows, len(weights)]), weights[None, None], 1, "VALID")
    tensor, shape = tf.nn.bias_add(tensor, bias), [result[axis] for axis in x.order]
    return x.holding(tensor if list(tensor.shape) == shape else shaped(work.rounded_as(tensor, node.output[0]), shape))


def _two(sizes: Sequence[int], filler: int = 1) -> list[int]:
    return [filler] * (2 - len(sizes)) + list(sizes)


LAYERS = {
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    "MaxPool": pooling,
    "AveragePool": pooling,
    "Gemm": dense,
    "MatMul": dense,
}
