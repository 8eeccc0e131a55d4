"""Blocks that rearrange an image, or branch and join again."""

from kit.generator.curves import layer_norm
from kit.generator.heads import linear

END = 2**63 - 1


def pixel_shuffle(g, x):
    side = g.pick(2, 2, 3)
    (_, _, height, width) = g.shape(x)
    channels = g.pick(1, 2, 3)
    x = g.conv(x, channels * side * side, 3)
    x = g.pick(x, x, g.op("Relu", x), g.op("Add", x, g.op("Tanh", x)))
    spelling = g.pick("DCR", "CRD", "torch", "tf")
    if spelling in ("DCR", "CRD"):
        return g.op("DepthToSpace", x, blocksize=side, mode=spelling)
    if spelling == "torch":
        blocks = g.op("Reshape", x, [-1, channels, side, side, height, width])
        return g.op("Reshape", g.transpose(blocks, 0, 1, 4, 2, 5, 3), [-1, channels, height * side, width * side])
    blocks = g.op("Reshape", g.transpose(x, 0, 2, 3, 1), [1, height, width, side, side, channels])
    image = g.op("Reshape", g.transpose(blocks, 0, 1, 3, 2, 4, 5), [1, height * side, width * side, channels])
    return g.transpose(image, 0, 3, 1, 2)


def pixel_unshuffle(g, x):
    _, channels, height, width = g.shape(x)
    if height % 2 or width % 2:
        x = g.op("Slice", x, [height % 2, width % 2], [END, END], [2, 3])
    spelling = g.pick("SpaceToDepth", "torch", "focus")
    if spelling == "SpaceToDepth":
        x = g.op(spelling, x, blocksize=2)
    elif spelling == "torch":
        blocks = g.op("Reshape", x, [-1, channels, height // 2, 2, width // 2, 2])
        x = g.op("Reshape", g.transpose(blocks, 0, 1, 3, 5, 2, 4), [-1, channels * 4, height // 2, width // 2])
    else:
        rows = [g.op("Slice", x, [start], [END], [2], [2]) for start in (0, 1)]
        x = g.op("Concat", *(g.op("Slice", row, [start], [END], [3], [2]) for start in (0, 1) for row in rows), axis=1)
    return g.conv(x, 8, g.pick(1, 3))


def repeat(g, x):
    """Keras's UpSampling2D."""
    x = g.transpose(x, 0, 2, 3, 1)
    for axis in (1, 2):
        shape = g.shape(x)
        shape[axis] *= 2
        tiled = g.op("Tile", g.along("Unsqueeze", x, [axis + 1]), [1 + (at == axis + 1) for at in range(5)])
        x = g.op("Reshape", tiled, shape)
    return g.transpose(x, 0, 3, 1, 2)


def channel_shuffle(g, x):
    x, size = g.conv(x, 8), g.shape(x)[2:]
    x = g.op("Reshape", g.transpose(g.op("Reshape", x, [1, 2, 4, *size]), 0, 2, 1, 3, 4), [1, -1, *size])
    kept, changed = g.split(x, [4, 4], 1)
    return g.op("Concat", kept, g.conv(changed, side=3), axis=1)


def split_and_join(g, x):
    x = g.op("Relu", g.conv(x, 8))
    sizes = g.pick([4, 4], [3, 5])
    parts = g.split(x, sizes, 1) if g.maybe() else [g.op("Slice", x, *ends, [1]) for ends in (([0], [3]), ([3], [END]))]
    return g.conv(g.op("Concat", *parts, g.conv(parts[1], side=3), axis=g.pick(1, -3)), 8)


def pyramid(g, x):
    """Ultralytics' SPPF."""
    pools = [g.conv(x, 4)]
    for _ in range(2):
        pools.append(g.op("MaxPool", pools[-1], kernel_shape=[5, 5], pads=[2] * 4, strides=[1, 1]))
    return g.op("Concat", *pools, axis=1)


def residual(g, x):
    joined = g.either_way(g.pick("Add", "Add", "Sum", "Sub", "Mul", "Max"), x, g.conv(x, side=3))
    return g.op("Relu", joined) if g.maybe() else joined


def excitation(g, x):
    channels = g.shape(x)[1]
    spelling = g.pick("pool", "mean", "dense", "whole window", "spatial")
    if spelling == "spatial":
        maps = g.op("Concat", g.along("ReduceMean", x, [1]), g.along("ReduceMax", x, [1]), axis=1)
        return g.op("Mul", x, g.op("Sigmoid", g.conv(maps, 1, 3)))
    if spelling == "dense":
        gates = g.op("Reshape", linear(g, g.along("ReduceMean", x, [2, 3], keepdims=0), channels), [1, channels, 1, 1])
    elif spelling == "whole window":
        gates = g.conv(g.op("AveragePool", x, kernel_shape=g.shape(x)[2:]))
    else:
        gates = g.conv(g.op("GlobalAveragePool", x) if spelling == "pool" else g.along("ReduceMean", x, [-1, -2]))
    return g.either_way("Mul", x, g.op(g.pick("Sigmoid", "HardSigmoid"), gates))


def crop(g, x):
    return g.pick(
        lambda: g.op("Slice", x, [1, 1], [-1, END], [2, 3]),
        lambda: g.op("Slice", x, [0, 0], [END, END], [2, 3], [2, 2]),
        lambda: g.op("Slice", x, [-1], [-END], [g.pick(1, 3)], [-1]),
        lambda: g.op("Gather", x, g.dice.permutation(g.shape(x)[1]), axis=1),
        lambda: g.transpose(x, 0, 1, 3, 2),
        lambda: g.op("Concat", x, g.conv(x), axis=g.pick(2, 3)),
    )()


def channels_last(g, x):
    """What tf2onnx leaves between two convolutions when it cannot cancel its transposes."""
    x, channels = g.transpose(g.conv(x), 0, 2, 3, 1), g.shape(x)[1]
    x = g.pick(
        lambda: g.op("PRelu", x, g.dice.uniform(0, 0.5, (1, 1, channels))),
        lambda: g.op("Pad", x, [0, 0, 0, 0, 0, 1, 1, 2]),
        lambda: g.op("Add", g.op("Mul", g.op("Relu", x), g.gain(channels)), g.bias(channels)),
        lambda: g.op("Concat", x, g.op("Relu", x), axis=-1),
        lambda: g.op("Relu", linear(g, x, 8)),
    )()
    return g.transpose(x, 0, 3, 1, 2)


def attention(g, x):
    x = g.conv(x, 8, 3, strides=[2, 2])
    shape = g.shape(x)
    if g.maybe():  # as in YOLO11
        query, key, value = g.split(g.op("Reshape", g.conv(x, 16), [1, 2, 8, -1]), [2, 2, 4], 2)
        scores = g.op("Softmax", g.op("Mul", g.op("MatMul", g.transpose(query, 0, 1, 3, 2), key), 0.5), axis=3)
        return g.op("Add", x, g.op("Reshape", g.op("MatMul", value, g.transpose(scores, 0, 1, 3, 2)), shape))
    tokens = g.transpose(g.op("Reshape", x, [1, 8, -1]), 0, 2, 1)
    normal = layer_norm(g, tokens)
    query, key, value = (
        g.transpose(g.op("Reshape", linear(g, normal, 8), [1, -1, 2, 4]), *order)
        for order in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))
    )
    mixed = g.op("MatMul", g.op("Softmax", g.op("Div", g.op("MatMul", query, key), 2.0), axis=3), value)
    tokens = g.op("Add", tokens, linear(g, g.op("Reshape", g.transpose(mixed, 0, 2, 1, 3), [1, -1, 8]), 8))
    return g.op("Reshape", g.transpose(tokens, 0, 2, 1), shape)
