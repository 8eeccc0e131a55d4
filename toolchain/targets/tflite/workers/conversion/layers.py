"""Translates convolutions and dense layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, with_last
from toolchain.targets.tflite.workers.conversion.finishing import TransposedGrid
from toolchain.targets.tflite.workers.conversion.products import product
from toolchain.targets.tflite.workers.conversion.translation import Laid, Translation, Translator, on_grid, shaped
from toolchain.targets.tflite.workers.conversion.window import Window, as_2d

TO_TENSORFLOW = (2, 3, 1, 0)  # the axes of a kernel, from ONNX's order


def convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    weights = work.constant(node, 1)
    channels = len(weights)
    groups = attribute(node, "group", 1)
    window = Window(work=work, node=node, x=x, kernel=weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], *window.kernel)
    # An Edge TPU dilates both ways alike. Zeros in the kernel make up any difference.
    effective = [step for step, side in zip(window.dilations, window.kernel, strict=True) if side > 1]
    dilation = math.gcd(*effective) or 1
    filters = _spread(weights, [max(step // dilation, 1) for step in window.dilations]).transpose(TO_TENSORFLOW)
    bias = work.constant(node, 2, np.zeros(channels, np.float32))
    scales = work.weight_scales(node, channels)
    settings = {
        "strides": [1, *window.strides, 1],
        "dilations": [1, dilation, dilation, 1],
        "padding": window.padding or "VALID",
    }

    def plain(tensor: Any, own: Array | slice) -> Any:
        """Computes some of the output channels."""
        own_filters = on_grid(filters[..., own], None if scales is None else scales[own])
        return tf.nn.bias_add(tf.raw_ops.Conv2D(input=tensor, filter=own_filters, **settings), bias[own])

    if groups == 1:
        return window.result(plain(window.padded(), slice(None)))
    if groups == x.shape[1]:
        by_group = tf.reshape(on_grid(filters, scales), [*filters.shape[:2], groups, channels // groups])
        depthwise = tf.raw_ops.DepthwiseConv2dNative(input=window.padded(), filter=by_group, **settings)
        return window.result(tf.nn.bias_add(depthwise, bias))
    # TFLite's own grouped convolution is newer than the Edge TPU's compiler.
    results = []
    for part, own in zip(tf.split(window.padded(), groups, 3), np.split(np.arange(channels), groups), strict=True):
        results.append(work.rounded_as(plain(part, own), node.output[0]))
    return window.result(tf.concat(results, 3))


def transposed_convolution(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a ConvTranspose as one without padding, from whose result the wanted part is sliced."""
    result = work.shape(node.output[0])
    batch, channels = result[:2]
    size = as_2d(x.shape[2:])
    wanted = as_2d(result[2:])
    strides = np.array(as_2d(attribute(node, "strides", [])))
    weights = work.constant(node, 1)
    weights = weights.reshape(*weights.shape[:2], *as_2d(weights.shape[2:]))
    weights = _ungrouped(weights, attribute(node, "group", 1))
    weights = _spread(weights, as_2d(attribute(node, "dilations", [])))

    reached = (np.array(size) - 1) * strides + weights.shape[2:]
    start = _start_of_result(node, reached, wanted)
    # Rows past the last window hold only the bias. Zeros in the kernel make room for them.
    short = np.maximum(start + wanted - reached, 0)
    whole = list(reached + short)
    filters = np.pad(weights, [(0, 0), (0, 0), (0, short[0]), (0, short[1])]).transpose(TO_TENSORFLOW)
    scales = work.weight_scales(node, channels)
    if scales is not None:
        work.transposed_grids.append(TransposedGrid(peaks=np.abs(filters).max((0, 1, 3)), scales=scales))

    order = channels_last(len(result))
    tensor = shaped(x.arranged(order).tensor, [batch, *size, x.shape[1]])
    tensor = tf.nn.conv2d_transpose(
        tensor,
        filters,
        output_shape=[batch, *whole, channels],
        strides=strides.tolist(),
        padding="VALID",
    )
    tensor = tf.nn.bias_add(tensor, work.constant(node, 2, np.zeros(channels, np.float32)))
    # Rounding here also keeps a ReLU from being fused in, which would be newer than the Edge TPU's compiler.
    tensor = work.rounded_as(tensor, node.output[0])
    if whole != wanted:
        tensor = tf.slice(tensor, [0, *start, 0], [batch, *wanted, channels])
    return Laid(shaped(tensor, [result[axis] for axis in order]), order)


def dense(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a Gemm or a MatMul by weights as a 1x1 convolution.

    An Edge TPU's dense layer takes one row and one scale. Its convolution takes any rows, and a scale for each output.
    """
    weights = work.constant(node, 1)
    if weights is None or weights.ndim > 2:
        return product(work, node)

    result = work.shape(node.output[0])
    channels = result[-1]
    alpha = attribute(node, "alpha", 1.0)
    if attribute(node, "transB"):
        weights = weights.T
    weights = weights * alpha
    if node.input[0] in work.shuffles:
        weights = weights[work.shuffles[node.input[0]]]
    bias = work.constant(node, 2, np.float32(0)) * attribute(node, "beta", 1.0)
    bias = np.broadcast_to(bias, (1, channels))[0]
    scales = work.weight_scales(node, channels)

    x = x.arranged(with_last(x.order, -1))
    filters = on_grid(weights[None, None], None if scales is None else scales * abs(alpha))
    rows = shaped(x.tensor, [1, 1, math.prod(result[:-1]), len(weights)])
    tensor = tf.nn.bias_add(tf.nn.conv2d(rows, filters, strides=1, padding="VALID"), bias)
    shape = [result[axis] for axis in x.order]
    if list(tensor.shape) != shape:
        tensor = tf.reshape(work.rounded_as(tensor, node.output[0]), shape)
    return x.holding(tensor)


def _start_of_result(node: NodeProto, reached: Array, wanted: Sequence[int]) -> Array:
    """Returns the row and the column of a transposed convolution's unpadded result at which its output starts."""
    pads = attribute(node, "pads")
    if pads and not attribute(node, "output_shape"):
        return np.array(as_2d(pads[: len(pads) // 2], filler=0))
    output_padding = as_2d(attribute(node, "output_padding", []), filler=0)
    surplus: Array = np.maximum(reached + output_padding - wanted, 0)
    if attribute(node, "auto_pad") == b"SAME_UPPER":
        return surplus // 2
    return np.asarray(surplus - surplus // 2)


def _spread(weights: Array, steps: Sequence[int]) -> Array:
    """Writes out a dilated kernel with its zeros."""
    sides = [(side - 1) * step + 1 for side, step in zip(weights.shape[2:], steps, strict=True)]
    spread = np.zeros((*weights.shape[:2], *sides), np.float32)
    spread[:, :, :: steps[0], :: steps[1]] = weights
    return spread


def _ungrouped(weights: Array, groups: int) -> Array:
    """Gives a transposed convolution's weights one group, with zeros between channels of different groups."""
    parts = weights.reshape(groups, -1, *weights.shape[1:])
    joined: Array = np.einsum("giohw,gk->gikohw", parts, np.eye(groups, dtype=np.float32))
    return joined.reshape(len(weights), -1, *weights.shape[2:])


LAYERS: dict[str, Translator] = {
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    "Gemm": dense,
    "MatMul": dense,
}
