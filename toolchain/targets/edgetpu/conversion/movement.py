"""Operators that only move values."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.graphs.index import attribute
from toolchain.targets.edgetpu.conversion.axes import channels_last, natural
from toolchain.targets.edgetpu.conversion.support import resize_settings
from toolchain.targets.edgetpu.conversion.translation import Laid, Translation, shaped


def reshape(work: Translation, node: NodeProto, x: Laid) -> Laid:
    name, shape = node.output[0], work.shape(node.output[0])
    reader = work.index.only_consumer(name)
    weights = work.constant(reader, 1) if reader and reader.op_type in ("Gemm", "MatMul") else None
    if shape[:-1] == [1] and weights is not None and weights.ndim == 2:  # those are shuffled, in place of the data
        work.shuffles[name] = np.arange(shape[1]).reshape(x.shape).transpose(x.order).ravel()
        return Laid(shaped(x.tensor, shape), natural(2))
    return x.reshaped(shape)


def transpose(work: Translation, node: NodeProto, x: Laid) -> Laid:
    sources = attribute(node, "perm", list(reversed(range(len(x.order)))))
    return Laid(x.tensor, tuple(sources.index(axis) for axis in x.order))


def concat(work: Translation, node: NodeProto, _: Laid) -> Laid:
    tensors, order = work.aligned(node.input, len(work.shape(node.output[0])))
    return Laid(tf.concat(tensors, order.index(attribute(node, "axis") % len(order))), order)


def slicing(work: Translation, node: NodeProto, x: Laid) -> Laid:
    starts, ends = work.constant(node, 1).tolist(), work.constant(node, 2).tolist()
    axes, steps = work.constant(node, 3, range(len(starts))), work.constant(node, 4, [1] * len(starts))
    return _part(x, {axis: slice(*bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)})


def gather(work: Translation, node: NodeProto, x: Laid) -> Laid:
    axis = attribute(node, "axis", 0)
    at = work.constant(node, 1).item() % x.shape[axis]
    return _part(x, {axis: slice(at, at + 1)}).reshaped(work.shape(node.output[0]))


def split(work: Translation, node: NodeProto, x: Laid) -> list[Laid]:
    axis = attribute(node, "axis", 0)
    edges = np.cumsum([0, *(work.shape(name)[axis] for name in node.output)]).tolist()
    return [_part(x, {axis: slice(*edges[at : at + 2])}) for at in range(len(node.output))]


def pad(work: Translation, node: NodeProto, x: Laid) -> Laid:
    amounts = np.zeros((len(x.order), 2), np.int32)
    amounts[work.constant(node, 3, slice(None))] = work.constant(node, 1).reshape(2, -1).T
    value = np.float32(work.constant(node, 2, 0)).item()
    return x.holding(tf.pad(x.tensor, amounts[list(x.order)], constant_values=value))


def resize(work: Translation, node: NodeProto, x: Laid) -> Laid:
    result = work.shape(node.output[0])
    x = x.arranged(channels_last(4) if result[1] == x.shape[1] else natural(4))
    linear = attribute(node, "mode") == b"linear"
    operation = tf.raw_ops.ResizeBilinear if linear else tf.raw_ops.ResizeNearestNeighbor
    size = [result[axis] for axis in x.order[1:3]]
    return x.holding(operation(images=x.tensor, size=size, **resize_settings(node, work.index) or {}))


def blocks(work: Translation, node: NodeProto, x: Laid) -> Laid:
    operation = tf.nn.space_to_depth if node.op_type == "SpaceToDepth" else tf.nn.depth_to_space
    x = x.arranged(channels_last(4))
    return x.holding(operation(x.tensor, attribute(node, "blocksize")))


def _part(x: Laid, cuts: Mapping[int, slice]) -> Laid:
    by_position = {x.position(axis): cut for axis, cut in cuts.items()}
    taken = [range(size)[by_position.get(position, slice(None))] for position, size in enumerate(x.tensor.shape)]
    starts, steps = [each.start for each in taken], [each.step for each in taken]
    if max(steps) == 1:
        return x.holding(tf.slice(x.tensor, starts, [len(each) for each in taken]))
    return x.holding(tf.strided_slice(x.tensor, starts, [each.stop for each in taken], steps))


MOVEMENTS: dict[str, Callable[[Translation, NodeProto, Laid], Laid | list[Laid]]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), reshape),
    **dict.fromkeys(("SpaceToDepth", "DepthToSpace"), blocks),
    "Transpose": transpose,
    "Concat": concat,
    "Slice": slicing,
    "Gather": gather,
    "Split": split,
    "Pad": pad,
    "Resize": resize,
}
