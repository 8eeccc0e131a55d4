"""Translates pooling layers."""

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last
from toolchain.targets.tflite.workers.conversion.translation import (
    Laid,
    Translation,
    Translator,
    bordered,
    laid_constant,
)
from toolchain.targets.tflite.workers.conversion.window import Pads, Window, as_2d

NO_MARGINS: Pads = [(0, 0), (0, 0)]


def max_pooling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    window = Window(work=work, node=node, x=x, kernel=attribute(node, "kernel_shape"))
    span = work.ranges.get(node.input[0])
    is_never_negative = span is not None and span[0] == 0
    if window.padding or is_never_negative:
        tensor = window.padded()
    else:  # An Edge TPU pads only with zeros, which might win. A copy of the edge never changes a maximum.
        tensor = bordered(window.tensor, [(0, 0), *window.pads], "edge")
    return window.result(tf.nn.max_pool2d(tensor, window.kernel, window.strides, window.padding or "VALID"))


def average_pooling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates an AveragePool as TFLite's own where that is the same, and otherwise as a mean or a convolution."""
    window = Window(work=work, node=node, x=x, kernel=attribute(node, "kernel_shape"))
    name = node.output[0]
    counts = window.counts(_counted_margins(node, window))

    # TFLite's average ignores padding, and has its input's scale. Given a narrower one, it would clip its input.
    ignores_padding = np.array_equal(counts, window.counts(NO_MARGINS))
    narrows = _width_of_range(work, name) < _width_of_range(work, node.input[0]) / 2
    if window.padding and ignores_padding and not narrows:
        return window.result(tf.nn.avg_pool2d(window.tensor, window.kernel, window.strides, window.padding))
    if window.kernel == window.size and window.padding == "VALID":
        return window.result(work.rounded_as(tf.reduce_mean(window.tensor, [1, 2], keepdims=True), name))

    tensor = tf.raw_ops.DepthwiseConv2dNative(
        input=window.padded(),
        filter=np.full((*window.kernel, x.shape[1], 1), 1 / counts.max(), np.float32),
        strides=[1, *window.strides, 1],
        padding=window.padding or "VALID",
    )
    tensor = work.rounded_as(tensor, name)
    if counts.min() < counts.max():
        tensor = work.rounded_as(tensor * laid_constant(counts.max() / counts, channels_last(4)), name)
    return window.result(tensor)


def _counted_margins(node: NodeProto, window: Window) -> Pads:
    """Returns the padding whose zeros count in an average. The overhang of `ceil_mode` never does."""
    if not attribute(node, "count_include_pad"):
        return NO_MARGINS
    stated = attribute(node, "pads", [])
    if not stated:
        return window.pads
    before = [amount for amount, _ in window.pads]
    after = as_2d(stated[len(stated) // 2 :], filler=0)
    return list(zip(before, after, strict=True))


def _width_of_range(work: Translation, name: str) -> float:
    return float(np.ptp(work.ranges[name])) if name in work.ranges else np.inf


POOLINGS: dict[str, Translator] = {"MaxPool": max_pooling, "AveragePool": average_pooling}
