"""Blocks that slide a window over an image. Each takes a sketch and an NCHW tensor, and gives another."""

import numpy as np


def convolution(g, x):
    _, channels, *size = g.shape(x)
    kernel = g.pick([1, 1], [3, 3], [3, 3], [5, 5], [2, 2], [1, 3], [7, 1])
    group = g.pick(1, 1, channels, 2 if channels % 2 == 0 else 1)
    window = {"strides": g.pick([1, 1], [1, 1], [2, 2], [2, 1])}
    padding = g.pick("torch", "torch", "dilated", "SAME_UPPER", "SAME_LOWER", "VALID", "tf", "Pad")
    if padding == "dilated":
        window |= {"dilations": [2, 2], "pads": [side - 1 for side in kernel] * 2}
    elif padding.startswith("SAME") or (padding == "VALID" and min(size) > max(kernel) + 1):
        window["auto_pad"] = padding
    elif padding in ("tf", "Pad"):
        pads = [(side - 1) // 2 for side in kernel] + [side // 2 for side in kernel]
        x, window["pads"] = (x, pads) if padding == "tf" else (_padded(g, x, pads), [0] * 4)
    return g.conv(x, group * g.pick(1, 2) if group > 2 else g.pick(4, 6, 8, 16), kernel, group, **window)


def transposed_convolution(g, x):
    channels = g.shape(x)[1]
    side, window = g.pick(
        (2, {}),
        (4, {"pads": [1] * 4}),
        (3, {"pads": [1] * 4, "output_padding": [1, 1]}),
        (3, {"pads": [0, 0, 1, 1]}),
        (3, {"auto_pad": "SAME_UPPER"}),
        (3, {"output_shape": [2 * size for size in g.shape(x)[2:]]}),
    )
    group = g.pick(1, 1, 1, channels)
    outputs = g.pick(4, 8) if group == 1 else 1
    weights = g.weights(x, (channels, outputs, side, side), channels // group * side * side / 4)
    bias = [g.bias(outputs * group)] if g.maybe() else []
    return g.op("ConvTranspose", x, weights, *bias, strides=[2, 2], group=group, **window)


def pool(g, x):
    kind = g.pick("MaxPool", "AveragePool")
    side = min(g.pick(2, 3, 3, 5), *g.shape(x)[2:])
    window = {"kernel_shape": [side] * 2, "strides": [min(side, g.pick(1, 2, 2, 3))] * 2}
    padding = g.pick("none", "torch", "torch", "SAME_UPPER", "tf", "Pad")
    if padding == "SAME_UPPER":
        return g.op(kind, x, auto_pad=padding, **window)
    if padding == "Pad":
        x = _padded(g, g.pick(x, g.op("Relu", x)), g.pick([side // 2] * 4, [0, 0, 1, 1]))
    window["pads"] = {"torch": [side // 2] * 4, "tf": [0, 0, side // 2, side // 2]}.get(padding, [0] * 4)
    counting = {"count_include_pad": g.pick(0, 1)} if kind == "AveragePool" else {}
    return g.op(kind, x, ceil_mode=g.pick(0, 1), **window, **counting)


def pad(g, x):
    mode = g.pick("constant", "constant", "channels", "crop", "value", "reflect", "edge")
    if mode in ("reflect", "edge"):
        return g.conv(g.op("Pad", x, [0, 0, 1, 1] * 2, mode=mode), side=3, pads=[0] * 4)
    amounts = {"channels": [0] * 5 + [4, 0, 0], "crop": [0, 0, -1, 1, 0, 0, 0, -1]}.get(mode, [0, 0, 1, 0, 0, 0, 2, 1])
    return g.op("Pad", x, amounts, *([0.5] if mode == "value" else g.pick([], [0.0])))


def resize(g, x):
    mode, placing, rounding = g.pick(
        ("nearest", "asymmetric", "floor"),
        ("nearest", "asymmetric", "floor"),
        ("nearest", "half_pixel", "round_prefer_floor"),
        ("nearest", "half_pixel", "round_prefer_ceil"),
        ("linear", "half_pixel", "floor"),
        ("linear", "pytorch_half_pixel", "floor"),
        ("linear", "align_corners", "floor"),
        ("linear", "asymmetric", None),
        ("cubic", "half_pixel", None),
    )
    settings = {"mode": mode, "coordinate_transformation_mode": placing, "nearest_mode": rounding}
    factor = g.pick(2, 2, 2, 3, 0.5, 1.5, 1.7, 0.7)
    shape = g.shape(x)
    nothing = np.zeros(0)
    left_out = nothing if g.opset < 13 else ""
    if g.maybe():
        return g.op("Resize", x, left_out, [1.0, 1.0, factor, factor], **settings)
    sizes = [max(2, int(size * factor)) for size in shape[2:]]
    if g.maybe():  # as PyTorch computes them
        wanted = g.op("Concat", g.op("Slice", g.op("Shape", x), [0], [2]), sizes, axis=0)
        return g.op("Resize", x, left_out, left_out, wanted, **settings)
    return g.op("Resize", x, left_out, left_out, shape[:2] + sizes, **settings)


def long_stride(g, x):
    """A transformer's patch embedding."""
    side = g.pick(4, 8) if min(g.shape(x)[2:]) >= 16 else 2
    return g.conv(x, 8, side, strides=[side] * 2, pads=[0] * 4)


def line_convolution(g, x):
    _, channels, height, width = g.shape(x)
    line = g.op("Reshape", x, [1, channels, -1])
    line = g.op("Conv", line, g.weights(x, (4, channels, 3), 3 * channels), g.bias(4), pads=[1, 1])
    return g.op("Reshape", g.op("Relu", line), [1, 4, height, width])


def _padded(g, x, pads):
    if g.opset >= 18 and g.maybe():
        return g.op("Pad", x, pads, "", [2, -1])
    return g.op("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]], *g.pick([], [0.0]))
