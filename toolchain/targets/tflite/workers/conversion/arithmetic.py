"""Translates operators that work value by value, or along axes."""

import math
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, with_last, with_rank
from toolchain.targets.tflite.workers.conversion.translation import (
    Laid,
    Translation,
    Translator,
    laid_constant,
    rounded,
    shaped,
)

CURVES = {"Relu": tf.nn.relu, "Sigmoid": tf.sigmoid, "Tanh": tf.tanh, "Identity": lambda tensor: tensor}
COMBINATIONS = {"Add": tf.add, "Sub": tf.subtract, "Mul": tf.multiply, "Max": tf.maximum, "Min": tf.minimum}
REDUCTIONS = {
    "GlobalAveragePool": tf.reduce_mean,
    "GlobalMaxPool": tf.reduce_max,
    "ReduceMean": tf.reduce_mean,
    "ReduceSum": tf.reduce_sum,
    "ReduceMax": tf.reduce_max,
    "ReduceMin": tf.reduce_min,
}


def curve(work: Translation, node: NodeProto, x: Laid) -> Laid:
    return x.holding(CURVES[node.op_type](x.tensor))


def combination(work: Translation, node: NodeProto, _: Laid) -> Laid:
    tensors, order = work.aligned(node.input, len(work.shape(node.output[0])))
    return Laid(reduce(COMBINATIONS[node.op_type], tensors), order)


def scaling(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a Div by a constant, or a Neg, as a product."""
    x = x.reshaped(with_rank(x.shape, len(work.shape(node.output[0]))))
    divisor = work.constant(node, 1, -1)
    return x.holding(x.tensor * laid_constant(1 / divisor, x.order))


def normalisation(work: Translation, node: NodeProto, x: Laid) -> Laid:
    scale, bias, mean, variance = (work.constant(node, position) for position in range(1, 5))
    factor = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    x = x.arranged(channels_last(len(x.shape)))
    return x.holding(channelwise(x.tensor, factor, bias - mean * factor))


def channelwise(tensor: Any, factor: Any, offset: Any) -> Any:
    """Scales and shifts each channel.

    Where the rank allows, it is one convolution, whose scale per channel loses nothing.
    """
    factor = np.broadcast_to(np.float32(factor), tensor.shape[-1:])
    offset = np.broadcast_to(np.float32(offset), tensor.shape[-1:])
    if len(tensor.shape) != 4:
        return tensor * factor + offset
    return tf.nn.bias_add(tf.nn.depthwise_conv2d(tensor, factor.reshape(1, 1, -1, 1), [1] * 4, "VALID"), offset)


def clip(work: Translation, node: NodeProto, x: Laid) -> Laid:
    low = np.float32(work.constant(node, 1, -np.inf)).item()
    high = np.float32(work.constant(node, 2, np.inf)).item()
    if low == 0 and high == 6:
        return x.holding(tf.nn.relu6(x.tensor))
    if span := work.ranges.get(node.output[0]):
        lowest, highest = span
        step = (highest - lowest) / 255
        if low <= lowest + step and highest - step <= high:
            return x  # Rounding to its range clips it.
    tensor = x.tensor
    if low == 0:
        tensor = tf.nn.relu(tensor)
    elif low > -np.inf:
        tensor = tf.maximum(tensor, low)
    if high < np.inf:
        tensor = tf.minimum(tensor, high)
    return x.holding(tensor)


def leaky(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a LeakyRelu or a PRelu so that the converter sees PRELU. An Edge TPU may lack LEAKY_RELU."""
    slope = work.constant(node, 1, attribute(node, "alpha", 0.01))
    slope = laid_constant(slope, x.order)[0] * np.ones(x.tensor.shape[-1], np.float32)
    return x.holding(tf.nn.relu(x.tensor) + -slope * tf.nn.relu(-x.tensor))


def hard_sigmoid(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a HardSigmoid, or the one in a HardSwish, as one layer whose range clips. An Edge TPU has neither."""
    is_swish = node.op_type == "HardSwish"
    slope = attribute(node, "alpha", 1 / 6 if is_swish else 0.2)
    offset = attribute(node, "beta", 0.5)
    sizes = list(x.tensor.shape) or [1]
    if len(sizes) != 4:
        sizes = [1, 1, math.prod(sizes[:-1]), sizes[-1]]
    span = [0, 1] if is_swish else np.clip(work.ranges.get(node.output[0], (0, 1)), 0, 1).tolist()
    line = channelwise(shaped(x.tensor, sizes), slope, offset)
    sigmoid = shaped(rounded(line, span), x.tensor.shape)
    return x.holding(x.tensor * sigmoid if is_swish else sigmoid)


def softmax(work: Translation, node: NodeProto, x: Laid) -> Laid:
    x = x.arranged(with_last(x.order, attribute(node, "axis", -1)))
    return x.holding(tf.nn.softmax(x.tensor))


def reduction(work: Translation, node: NodeProto, x: Laid) -> Laid:
    first_axis = 2 if node.op_type.startswith("Global") else 0
    usual_axes = range(first_axis, len(x.shape))
    axes = work.constant(node, 1, attribute(node, "axes", usual_axes))
    tensor = REDUCTIONS[node.op_type](x.tensor, sorted(map(x.position, axes)), keepdims=True)
    result = work.shape(node.output[0])
    if len(result) == len(x.shape):
        return x.holding(tensor)
    return x.holding(work.rounded_as(tensor, node.output[0])).reshaped(result)


ARITHMETIC: dict[str, Translator] = {
    **dict.fromkeys(CURVES, curve),
    **dict.fromkeys(COMBINATIONS, combination),
    **dict.fromkeys(REDUCTIONS, reduction),
    **dict.fromkeys(("Div", "Neg"), scaling),
    **dict.fromkeys(("LeakyRelu", "PRelu"), leaky),
    **dict.fromkeys(("HardSigmoid", "HardSwish"), hard_sigmoid),
    "BatchNormalization": normalisation,
    "Clip": clip,
    "Softmax": softmax,
}
