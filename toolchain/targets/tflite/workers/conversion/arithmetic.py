"""Operators that work value by value, or along axes."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, with_last
from toolchain.targets.tflite.workers.conversion.translation import Laid, Translation, laid_constant, rounded, shaped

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
    x = x.reshaped([1] * (len(work.shape(node.output[0])) - len(x.shape)) + x.shape)
    return x.holding(x.tensor * laid_constant(1 / work.constant(node, 1, -1), x.order))


def normalisation(work: Translation, node: NodeProto, x: Laid) -> Laid:
    scale, bias, mean, variance = (work.constant(node, position) for position in range(1, 5))
    factor = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    x = x.arranged(channels_last(len(x.shape)))
    return x.holding(channelwise(x.tensor, factor, bias - mean * factor))


def channelwise(tensor: Any, factor: Any, offset: Any) -> Any:
    """Scale and shift each channel.

    Where the rank allows, it is one convolution, whose scale per channel loses nothing.
    """
    factor, offset = (np.broadcast_to(np.float32(each), tensor.shape[-1:]) for each in (factor, offset))
    if len(tensor.shape) != 4:
        return tensor * factor + offset
    return tf.nn.bias_add(tf.nn.depthwise_conv2d(tensor, factor.reshape(1, 1, -1, 1), [1] * 4, "VALID"), offset)


def clip(work: Translation, node: NodeProto, x: Laid) -> Laid:
    low, high = (np.float32(work.constant(node, at, end)).item() for at, end in ((1, -np.inf), (2, np.inf)))
    if (low, high) == (0, 6):
        return x.holding(tf.nn.relu6(x.tensor))
    span = work.ranges.get(node.output[0])
    slack = (span[1] - span[0]) / 255 if span else 0
    if span and low <= span[0] + slack and span[1] - slack <= high:
        return x  # rounding to its range clips it
    tensor = x.tensor
    if low == 0:
        tensor = tf.nn.relu(tensor)
    elif low > -np.inf:
        tensor = tf.maximum(tensor, low)
    if high < np.inf:
        tensor = tf.minimum(tensor, high)
    return x.holding(tensor)


def leaky(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translate a LeakyRelu or a PRelu so that the converter sees PRELU. The chip has that, and may lack LEAKY_RELU."""
    slope = work.constant(node, 1, attribute(node, "alpha", 0.01))
    slope = laid_constant(slope, x.order)[0] * np.ones(x.tensor.shape[-1], np.float32)
    return x.holding(tf.nn.relu(x.tensor) + -slope * tf.nn.relu(-x.tensor))


def hard_gate(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translate a HardSigmoid, or a HardSwish's gate, as one layer whose range clips. The chip has no HARD_SWISH."""
    is_swish = node.op_type == "HardSwish"
    slope = attribute(node, "alpha", 1 / 6 if is_swish else 0.2)
    offset = attribute(node, "beta", 0.5)
    sizes = list(x.tensor.shape) or [1]
    image = shaped(x.tensor, sizes if len(sizes) == 4 else [1, 1, math.prod(sizes[:-1]), sizes[-1]])
    span = (0, 1) if is_swish else np.clip(work.ranges.get(node.output[0], (0, 1)), 0, 1).tolist()
    gate = shaped(rounded(channelwise(image, slope, offset), span), x.tensor.shape)
    return x.holding(x.tensor * gate if is_swish else gate)


def softmax(work: Translation, node: NodeProto, x: Laid) -> Laid:
    x = x.arranged(with_last(x.order, attribute(node, "axis", -1)))
    return x.holding(tf.nn.softmax(x.tensor))


def reduction(work: Translation, node: NodeProto, x: Laid) -> Laid:
    every = range(2 if node.op_type.startswith("Global") else 0, len(x.shape))
    axes = work.constant(node, 1, attribute(node, "axes", every))
    tensor = REDUCTIONS[node.op_type](x.tensor, sorted(map(x.position, axes)), keepdims=True)
    result = work.shape(node.output[0])
    if len(result) == len(x.shape):
        return x.holding(tensor)
    return x.holding(work.rounded_as(tensor, node.output[0])).reshaped(result)


ARITHMETIC: dict[str, Callable[[Translation, NodeProto, Laid], Laid]] = {
    **dict.fromkeys(CURVES, curve),
    **dict.fromkeys(COMBINATIONS, combination),
    **dict.fromkeys(REDUCTIONS, reduction),
    **dict.fromkeys(("Div", "Neg"), scaling),
    **dict.fromkeys(("LeakyRelu", "PRelu"), leaky),
    **dict.fromkeys(("HardSigmoid", "HardSwish"), hard_gate),
    "BatchNormalization": normalisation,
    "Clip": clip,
    "Softmax": softmax,
}
