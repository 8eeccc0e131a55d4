"""The ends of networks. Each takes a sketch and an NCHW tensor, and gives a list of outputs."""

import numpy as np

from kit.generator.curves import unit_length


def linear(g, x, outputs):
    *rows, inputs = g.shape(x)
    weights = g.weights(x, (inputs, outputs), inputs)
    if len(rows) > 1 or g.maybe(0.4):
        product = g.op("MatMul", x, weights)
        return g.either_way("Add", product, g.bias(outputs)) if g.maybe(0.8) else product
    bias = g.pick([g.bias(outputs)], [g.bias(outputs)], [g.bias(1, outputs)], [g.bias()], [g.bias(*rows, outputs)], [])
    settings = g.pick({"transB": 1}, {"transB": 1}, {}, {"alpha": 0.5, "beta": 2.0}, {"transA": 1})
    x = g.transpose(x, 1, 0) if "transA" in settings else x
    return g.op("Gemm", x, weights.T if "transB" in settings else weights, *bias, **settings)


def feature_map(g, x):
    x = g.conv(x, g.pick(1, 4), g.pick(1, 3)) if g.maybe() else x
    return [g.pick(x, x, g.op("Sigmoid", x), g.transpose(x, 0, 2, 3, 1))]


def mask(g, x):
    x = g.conv(x, 4)
    return [g.op("Softmax", x, axis=1) if g.opset >= 13 else g.op("Softmax", g.transpose(x, 0, 2, 3, 1), axis=3)]


def classifier(g, x):
    x = g.conv(x, 16)
    x = g.pick(
        lambda: g.op("Flatten", g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)),
        lambda: g.along("Squeeze", g.op("GlobalAveragePool", x), [2, 3]),
        lambda: g.along("ReduceMean", x, [2, 3], keepdims=0),
        lambda: g.along("ReduceMean", g.transpose(x, 0, 2, 3, 1), [1, 2], keepdims=0),
        lambda: g.op("Reshape", g.transpose(x, 0, 2, 3, 1), [1, -1]),
        lambda: g.op("Reshape", x, g.op("Concat", g.op("Slice", g.op("Shape", x), [0], [1]), [-1], axis=0)),
    )()
    if g.maybe(0.3):
        x = g.op("BatchNormalization", linear(g, x, 12), g.gain(12), g.bias(12), g.bias(12), g.gain(12))
        x = g.op("Relu", x)
    x = linear(g, x, 10)
    return [g.pick(x, x, g.op("Softmax", x, axis=1), g.op("LogSoftmax", x, axis=1), unit_length(g, x))]


def sequence(g, x):
    """A text recogniser's: one answer for each column."""
    columns = g.along("Squeeze", g.op("AveragePool", x, kernel_shape=[g.shape(x)[2], 1]), [2])
    return [g.op("Softmax", linear(g, g.transpose(columns, 0, 2, 1), 6), axis=2)]


def anchors(g, x):
    """An SSD's boxes and scores, from two sizes of map."""
    maps = [x, g.conv(x, 8, 3, strides=[2, 2])]
    return [
        g.op("Concat", *(g.op("Reshape", g.transpose(g.conv(m, 2 * n), 0, 2, 3, 1), [1, -1, n]) for m in maps), axis=1)
        for n in (4, 3)
    ]


def yolo(g, x):
    """Ultralytics' boxes, as distributions over distances from each cell, joined with their scores."""
    _, _, height, width = g.shape(x)
    joined = g.op("Reshape", g.op("Concat", g.conv(x, 16), g.conv(x, 3), axis=1), [1, 19, -1])
    bins, classes = g.split(joined, [16, 3], 1)
    bins = g.op("Softmax", g.transpose(g.op("Reshape", bins, [1, 4, 4, -1]), 0, 3, 1, 2), axis=3)
    distances = g.op("Conv", g.transpose(bins, 0, 3, 2, 1), np.arange(4.0).reshape(1, 4, 1, 1))
    near, far = g.split(g.op("Reshape", distances, [1, 4, -1]), [2, 2], 1)
    cells = np.indices((height, width))[::-1].reshape(1, 2, -1) + 0.5
    first = g.op("Sub", cells, near)
    last = g.op("Add", cells, far)
    boxes = g.op("Concat", g.op("Div", g.op("Add", first, last), 2.0), g.op("Sub", last, first), axis=1)
    return [g.op("Concat", g.op("Mul", boxes, np.full((1, height * width), 8.0)), g.op("Sigmoid", classes), axis=1)]


def exponential_boxes(g, x):
    """YOLOX's and YOLOv5's decoding, where it is left in the graph."""
    cells = g.transpose(g.op("Reshape", g.conv(x, 6), [1, 6, -1]), 0, 2, 1)
    place, size, score = (g.op("Slice", cells, [start], [start + 2], [2]) for start in (0, 2, 4))
    size = (
        g.op("Exp", g.op("Mul", size, 0.3)) if g.maybe() else g.op("Pow", g.op("Mul", g.op("Sigmoid", size), 2.0), 2.0)
    )
    return [g.op("Concat", place, size, g.op("Sigmoid", score), axis=2)]
