"""ONNX operators as PyTorch functions, in the forms that import leaves: opset 13 or later, and static shapes."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import torch
from onnx import NodeProto
from torch import Tensor
from torch.nn import functional

from toolchain.onnx_graph.index import Index, attribute
from toolchain.quantize.workers.learning.settings import UnlearnableError

Function = Callable[..., Tensor | Sequence[Tensor]]  # of a node's inputs, with None for one left out

PLAIN: dict[str, Function] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "Div": torch.div,
    "Erf": torch.erf,
    "Exp": torch.exp,
    # A sum's gradient is a view, where a mean's is a new tensor in the wrong layout.
    "GlobalAveragePool": lambda x: x.sum(tuple(range(2, x.ndim)), keepdim=True) / x[0, 0].numel(),
    "GlobalMaxPool": lambda x: x.amax(tuple(range(2, x.ndim)), keepdim=True),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "Max": lambda *operands: reduce(torch.maximum, operands),
    "Min": lambda *operands: reduce(torch.minimum, operands),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Pow": torch.pow,
    "PRelu": lambda x, slope: x.relu() - slope * (-x).relu(),
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Softplus": functional.softplus,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Where": torch.where,
}


def function_of(node: NodeProto, index: Index) -> Function:
    """Gives the function that computes a node. It may ignore a rare attribute, which `Program.verify` finds."""
    is_standard = node.domain in ("", "ai.onnx")
    if is_standard and node.op_type in PLAIN:
        return PLAIN[node.op_type]
    if is_standard and node.op_type in BUILDERS:
        return BUILDERS[node.op_type](node, index)
    raise UnlearnableError(f"{node.name} is a {node.op_type}, which learning cannot differentiate")


def _shape(name: str, index: Index) -> list[int]:
    shape = index.shape(name)
    if name not in index.values or None in shape:
        raise UnlearnableError(f"the shape of {name} is not fixed")
    return [size or 1 for size in shape]


def _integers(node: NodeProto, position: int, index: Index) -> list[int]:
    """Reads an operand that only says how to compute. Gives nothing if it is left out."""
    if not any(node.input[position : position + 1]):
        return []
    if (values := index.constant(node.input[position])) is None:
        raise UnlearnableError(f"{node.name} takes its parameters from the data")
    return [int(value) for value in values.ravel()]


def _last_axis_first(pads: Sequence[int]) -> list[int]:
    half = len(pads) // 2
    return [pad for axis in reversed(range(half)) for pad in (pads[axis], pads[half + axis])]


def _window(node: NodeProto, index: Index) -> tuple[list[int], list[int], list[int]]:
    """Reads the strides, the pads and the dilations."""
    rank = len(index.shape(node.input[0])) - 2
    if rank not in (1, 2, 3):
        raise UnlearnableError(f"{node.name} has {rank} spatial axes")
    strides = attribute(node, "strides", [1] * rank)
    pads = attribute(node, "pads", [0] * 2 * rank)
    dilations = attribute(node, "dilations", [1] * rank)
    return strides, pads, dilations


def _conv(node: NodeProto, index: Index) -> Function:
    strides, pads, dilations = _window(node, index)
    groups = attribute(node, "group", 1)
    rank = len(strides)
    convolve = partial(getattr(functional, f"conv{rank}d"), stride=strides, dilation=dilations, groups=groups)
    if index.shape(node.input[1])[2:] == [1, 1] and strides == [1, 1] and not any(pads):
        # On one thread PyTorch takes a slow path for these, a group at a time.
        if groups == 1:
            return lambda x, w, b=None: functional.linear(x.movedim(1, -1), w.flatten(1), b).movedim(-1, 1)
        if index.shape(node.input[1])[:2] == [groups, 1]:
            return lambda x, w, b=None: x * w.reshape(-1, 1, 1) + (0 if b is None else b.reshape(-1, 1, 1))
    if pads[:rank] == pads[rank:]:
        return lambda x, w, b=None: convolve(x, w, b, padding=pads[:rank])
    return lambda x, w, b=None: convolve(functional.pad(x, _last_axis_first(pads)), w, b)


def _conv_transpose(node: NodeProto, index: Index) -> Function:
    strides, pads, dilations = _window(node, index)
    convolve = partial(
        getattr(functional, f"conv_transpose{len(strides)}d"),
        stride=strides,
        output_padding=attribute(node, "output_padding", 0),
        groups=attribute(node, "group", 1),
        dilation=dilations,
    )
    crop = [-pad for pad in _last_axis_first(pads)]
    return lambda x, w, b=None: functional.pad(convolve(x, w, b), crop)


def _pool(node: NodeProto, index: Index) -> Function:
    strides, pads, dilations = _window(node, index)
    rank = len(strides)
    around = _last_axis_first(pads)
    window = {
        "kernel_size": attribute(node, "kernel_shape"),
        "stride": strides,
        "ceil_mode": bool(attribute(node, "ceil_mode")),
    }
    if node.op_type == "MaxPool":
        largest = getattr(functional, f"max_pool{rank}d")
        return lambda x: largest(functional.pad(x, around, value=-torch.inf), dilation=dilations, **window)

    def mean(x: Tensor) -> Tensor:
        return getattr(functional, f"avg_pool{rank}d")(functional.pad(x, around), **window)

    if attribute(node, "count_include_pad") or not any(pads):
        return mean
    return lambda x: mean(x) / mean(torch.ones_like(x[:1, :1]))


def _gemm(node: NodeProto, _: Index) -> Function:
    alpha = attribute(node, "alpha", 1.0)
    beta = attribute(node, "beta", 1.0)
    turn_a = attribute(node, "transA")
    turn_b = attribute(node, "transB")

    def gemm(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        a = a.T if turn_a else a
        b = b.T if turn_b else b
        return alpha * (a @ b) if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)

    return gemm


def _hard_sigmoid(node: NodeProto, _: Index) -> Function:
    alpha = attribute(node, "alpha", 0.2)
    beta = attribute(node, "beta", 0.5)
    if abs(alpha - 1 / 6) < 1e-6 and beta == 0.5:
        return lambda x: functional.hardsigmoid(x)
    return lambda x: functional.hardtanh(x * alpha + beta, 0.0, 1.0)


def _clip(node: NodeProto, index: Index) -> Function:
    ends = [index.constant(name) for name in node.input[1:]]
    if len(ends) == 2 and ends[0] is not None and ends[1] is not None and ends[0] < ends[1]:
        low = ends[0].item()
        high = ends[1].item()
        return lambda x, *_: functional.hardtanh(x, low, high)  # several times faster to differentiate
    return lambda x, low=None, high=None: x if low is None and high is None else x.clamp(low, high)


def _reshape(node: NodeProto, index: Index) -> Function:
    shape = _shape(node.output[0], index)
    return lambda x, *_: x.reshape([-1, *shape[1:]] if shape else [])  # so that a batch can pass


def _transpose(node: NodeProto, index: Index) -> Function:
    order = attribute(node, "perm") or list(reversed(range(len(index.shape(node.input[0])))))
    return lambda x: x.permute(order)


def _split(node: NodeProto, index: Index) -> Function:
    axis = attribute(node, "axis", 0)
    sizes = [_shape(name, index)[axis] for name in node.output]
    return lambda x, *_: x.split(sizes, axis)


def _slice(node: NodeProto, index: Index) -> Function:
    starts, ends, axes, steps = (_integers(node, position, index) for position in range(1, 5))
    shape = _shape(node.input[0], index)
    cuts = [slice(None)] * len(shape)
    backward = []
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(ends), strict=True):
        taken = range(shape[axis])[start:end:step]
        if step < 0:  # which PyTorch does not slice by
            taken = taken[::-1]
            backward.append(axis)
        cuts[axis] = slice(taken.start, taken.stop, taken.step)
    return lambda x, *_: x[tuple(cuts)].flip(backward) if backward else x[tuple(cuts)]


def _gather(node: NodeProto, index: Index) -> Function:
    before = (slice(None),) * (attribute(node, "axis", 0) % max(1, len(index.shape(node.input[0]))))
    return lambda x, positions: x[(*before, positions.long())]


def _pad(node: NodeProto, index: Index) -> Function:
    pads = _last_axis_first(_integers(node, 1, index))
    mode = attribute(node, "mode", b"constant").decode()
    if mode == "constant":
        return lambda x, _, value=None: functional.pad(x, pads, value=0.0 if value is None else value.item())
    return lambda x, *_: functional.pad(x, pads[:-4], {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def _resize(node: NodeProto, index: Index) -> Function:
    size = _shape(node.output[0], index)[2:]
    mode = attribute(node, "mode", b"nearest")
    if mode == b"nearest":
        return lambda x, *_: functional.interpolate(x, size)
    coordinates = attribute(node, "coordinate_transformation_mode")
    if (mode, coordinates) == (b"linear", b"asymmetric"):
        return lambda x, *_: _stretched(x, size)
    if mode == b"cubic":
        smooth = "bicubic"
    elif len(size) == 2:
        smooth = "bilinear"
    else:
        smooth = "linear"
    return lambda x, *_: functional.interpolate(x, size, mode=smooth, align_corners=coordinates == b"align_corners")


def _stretched(x: Tensor, sizes: Sequence[int]) -> Tensor:
    """Resizes as TensorFlow 1's linear mode does, which PyTorch lacks."""
    for axis, size in enumerate(sizes, 2):
        last = x.shape[axis] - 1
        places = torch.arange(size) * x.shape[axis] / size
        before = x.index_select(axis, places.long().clamp(max=last))
        after = x.index_select(axis, (places.long() + 1).clamp(max=last))
        later_axes = [1] * (x.ndim - 1 - axis)
        x = before.lerp(after, places.frac().reshape(-1, *later_axes))
    return x


def _reduce(node: NodeProto, index: Index) -> Function:
    axes = attribute(node, "axes") or _integers(node, 1, index) or list(range(len(index.shape(node.input[0]))))
    function = {"Mean": torch.mean, "Sum": torch.sum, "Max": torch.amax, "Min": torch.amin, "L2": _length}
    chosen = function[node.op_type.removeprefix("Reduce")]
    keep = bool(attribute(node, "keepdims", 1))
    return lambda x, *_: chosen(x, axes, keep)


def _length(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return torch.linalg.vector_norm(x, 2, axes, keep)


def _layer_normalization(node: NodeProto, _: Index) -> Function:
    axis = attribute(node, "axis", -1)
    epsilon = attribute(node, "epsilon", 1e-5)
    return lambda x, scale, bias=None: functional.layer_norm(x, x.shape[axis:], weight=scale, bias=bias, eps=epsilon)


def _batch_normalization(node: NodeProto, _: Index) -> Function:
    epsilon = attribute(node, "epsilon", 1e-5)
    return lambda x, scale, bias, mean, variance: functional.batch_norm(
        x,
        mean,
        variance,
        weight=scale,
        bias=bias,
        eps=epsilon,
    )


def _instance_normalization(node: NodeProto, _: Index) -> Function:
    epsilon = attribute(node, "epsilon", 1e-5)
    return lambda x, scale, bias: functional.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def _space_to_depth(node: NodeProto, _: Index) -> Function:
    size = attribute(node, "blocksize")
    return lambda x: functional.pixel_unshuffle(x, size).unflatten(1, (-1, size**2)).transpose(1, 2).flatten(1, 2)


def _depth_to_space(node: NodeProto, _: Index) -> Function:
    size = attribute(node, "blocksize")
    if attribute(node, "mode") == b"CRD":
        return lambda x: functional.pixel_shuffle(x, size)
    return lambda x: functional.pixel_shuffle(x.unflatten(1, (size**2, -1)).transpose(1, 2).flatten(1, 2), size)


def _concat(node: NodeProto, _: Index) -> Function:
    axis = attribute(node, "axis")
    return lambda *parts: torch.cat(parts, axis)


BUILDERS: dict[str, Callable[[NodeProto, Index], Function]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"), _reduce),
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    "BatchNormalization": _batch_normalization,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Elu": lambda node, _: partial(functional.elu, alpha=attribute(node, "alpha", 1.0)),
    "Gather": _gather,
    "Gelu": lambda node, _: partial(functional.gelu, approximate=attribute(node, "approximate", b"none").decode()),
    "Gemm": _gemm,
    "HardSigmoid": _hard_sigmoid,
    "InstanceNormalization": _instance_normalization,
    "LayerNormalization": _layer_normalization,
    "LeakyRelu": lambda node, _: partial(functional.leaky_relu, negative_slope=attribute(node, "alpha", 0.01)),
    "LogSoftmax": lambda node, _: partial(torch.log_softmax, dim=attribute(node, "axis", -1)),
    "Pad": _pad,
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda node, _: partial(torch.softmax, dim=attribute(node, "axis", -1)),
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Transpose": _transpose,
}
