"""Blocks that work value by value: activations, constants and normalisations."""

import math

import numpy as np


def activation(g, x):
    x, channels = g.conv(x), g.shape(x)[1]
    return g.pick(
        lambda: g.op(g.pick("Relu", "Sigmoid", "Tanh", "Elu", "Softplus", "Abs"), x),
        lambda: g.op("LeakyRelu", x, alpha=g.pick(0.01, 0.1, 0.2)),
        lambda: g.op("PRelu", x, g.dice.uniform(-0.2, 0.5, g.pick((channels, 1, 1), (1, channels, 1, 1), (1,)))),
        lambda: g.either_way("Mul", x, g.op("Sigmoid", x)),
        lambda: g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))),
        lambda: g.op("Mul", g.op("Mul", x, g.op("Add", g.op("Erf", g.op("Div", x, math.sqrt(2))), 1.0)), 0.5),
    )()


def leaky(g, x):
    """As TensorFlow and Keras write a LeakyReLU and a PReLU."""
    x = g.conv(x)
    if g.maybe(0.3):
        return g.either_way("Max", x, g.either_way("Mul", x, 0.2))
    slopes = g.dice.uniform(0.05, 0.5, (1, g.shape(x)[1], 1, 1))
    return g.op("Add", g.op("Relu", x), g.either_way("Mul", -slopes, g.op("Relu", g.op("Neg", x))))


def clip(g, x):
    x = g.conv(x)
    return g.pick(
        lambda: _relu6(g, x),
        lambda: g.op("Clip", x, -1.0, 1.0),
        lambda: g.op("Clip", x, 0.0),
        lambda: g.op("Clip", x, "", 0.5),
        lambda: g.op("Max", g.op("Min", x, 1.5), -0.5),
    )()


def hard_sigmoid(g, x):
    x = g.conv(x)
    return g.pick(
        lambda: g.op("HardSigmoid", x, alpha=g.pick(1 / 6, 0.2, None)),
        lambda: _sixth(g, _relu6(g, g.either_way("Add", x, 3.0))),
        lambda: g.op("Clip", g.op("Add", g.op("Mul", x, 0.2), 0.5), 0.0, 1.0),
    )()


def hard_swish(g, x):
    x = g.conv(x)
    x = g.op("Add", g.op("Mul", [1.3], x), [0.2]) if g.maybe(0.3) else x  # PaddlePaddle's learnt scale and shift
    ramp = _relu6(g, g.either_way("Add", x, g.pick(3.0, [3.0])))
    return g.pick(
        lambda: g.op("HardSwish", x) if g.opset >= 14 else g.op("Div", g.op("Mul", x, ramp), 6.0),
        lambda: g.either_way("Mul", x, g.op("HardSigmoid", x, alpha=1 / 6)),
        lambda: _sixth(g, g.either_way("Mul", x, ramp)),
        lambda: g.either_way("Mul", x, _sixth(g, ramp)),
        lambda: g.either_way("Mul", _sixth(g, x), ramp),
    )()


def constants(g, x):
    x = g.pick(x, g.conv(x), g.op("Relu", g.conv(x)))
    _, channels, height, width = g.shape(x)
    for _ in range(g.pick(1, 2, 3)):
        shape = g.pick((), (1,), (channels, 1, 1), (1, channels, 1, 1), (width,), (1, 1, height, width))
        kind = g.pick("Add", "Sub", "Mul", "Div")
        x = g.op(kind, x, g.gain(*shape)) if kind == "Div" else g.either_way(kind, x, g.gain(*shape))
    return g.conv(x, side=g.pick(1, 3), group=g.pick(1, channels)) if g.maybe() else x


def batch_norm(g, x):
    x = g.pick(x, g.conv(x), g.op("Relu", g.conv(x)))
    channels = g.shape(x)[1]
    statistics = g.gain(channels), g.bias(channels), g.bias(channels), g.gain(channels)
    return g.op("BatchNormalization", x, *statistics, epsilon=g.pick(1e-5, 1e-3))


def normalisation(g, x):
    x = g.conv(x, 8)
    kind = g.pick("instance", "group", "layer", "l2")
    if kind == "instance":
        return g.op("InstanceNormalization", x, g.gain(8), g.bias(8))
    if kind == "group":
        groups = g.op("InstanceNormalization", g.op("Reshape", x, [0, 2, -1]), np.ones(2), np.zeros(2))
        return g.op("Add", g.op("Mul", g.op("Reshape", groups, g.op("Shape", x)), g.gain(8, 1, 1)), g.bias(8, 1, 1))
    if kind == "layer":
        return g.transpose(layer_norm(g, g.transpose(x, 0, 2, 3, 1)), 0, 3, 1, 2)
    return unit_length(g, x)


def layer_norm(g, x):
    width = g.shape(x)[-1]
    if g.opset >= 17:
        return g.op("LayerNormalization", x, g.gain(width), g.bias(width), axis=-1)
    centred = g.op("Sub", x, g.along("ReduceMean", x, [-1]))
    deviation = g.op("Sqrt", g.op("Add", g.along("ReduceMean", g.op("Pow", centred, 2.0), [-1]), 1e-5))
    return g.op("Add", g.op("Mul", g.op("Div", centred, deviation), g.gain(width)), g.bias(width))


def unit_length(g, x):
    length = g.op("Clip", g.along("ReduceL2", x, [1]), 1e-12)
    return g.op("Div", x, g.op("Expand", length, g.op("Shape", x)))


def _relu6(g, x):
    return g.pick(
        lambda: g.op("Clip", x, 0.0, 6.0),
        lambda: g.op("Clip", x, 0.0, 6.0),
        lambda: g.op("Min", g.op("Relu", x), 6.0),
    )()


def _sixth(g, x):
    return g.op("Div", x, 6.0) if g.maybe() else g.either_way("Mul", x, g.pick(1 / 6, 0.16667))
