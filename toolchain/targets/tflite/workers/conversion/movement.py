"""Operators that only move values."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, natural
from toolchain.targets.tflite.workers.conversion.sampling import is_nearest, sampled_at, tflite_placing
from toolchain.targets.tflite.workers.conversion.translation import Laid, Translation, bordered, gathered, shaped


def reshape(work: Translation, node: NodeProto, x: Laid) -> Laid:
    name = node.output[0]
    shape = work.shape(node.output[0])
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
    starts = work.constant(node, 1).tolist()
    ends = work.constant(node, 2).tolist()
    axes = work.constant(node, 3, range(len(starts)))
    steps = work.constant(node, 4, [1] * len(starts))
    return _part(x, {axis: slice(*bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)})


def gather(work: Translation, node: NodeProto, x: Laid) -> Laid:
    axis = attribute(node, "axis", 0)
    picked = work.constant(node, 1).ravel() % x.shape[axis]
    return x.holding(gathered(x.tensor, x.position(axis), picked)).reshaped(work.shape(node.output[0]))


def split(work: Translation, node: NodeProto, x: Laid) -> list[Laid]:
    axis = attribute(node, "axis", 0)
    edges = np.cumsum([0, *(work.shape(name)[axis] for name in node.output)]).tolist()
    return [_part(x, {axis: slice(*edges[at : at + 2])}) for at in range(len(node.output))]


def pad(work: Translation, node: NodeProto, x: Laid) -> Laid:
    amounts = np.zeros((len(x.order), 2), np.int32)
    amounts[work.constant(node, 3, slice(None))] = work.constant(node, 1).reshape(2, -1).T
    if amounts.min() < 0:
        cropped = np.maximum(-amounts, 0).tolist()
        x = _part(x, {axis: slice(before, -after or None) for axis, (before, after) in enumerate(cropped)})
    added = np.maximum(amounts, 0)[list(x.order)].tolist()
    if (mode := attribute(node, "mode", b"constant").decode()) != "constant":
        return x.holding(bordered(x.tensor, added, mode))
    return x.holding(tf.pad(x.tensor, added, constant_values=np.float32(work.constant(node, 2, 0)).item()))


def resize(work: Translation, node: NodeProto, x: Laid) -> Laid:
    result = work.shape(node.output[0])
    placing = tflite_placing(node, work.index)
    if placing is None:
        for axis, picked in enumerate(sampled_at(node, work.index) or ()):
            x = x.holding(gathered(x.tensor, x.position(axis), picked))
        return x
    x = x.arranged(channels_last(4) if result[1] == x.shape[1] else natural(4))
    operation = tf.raw_ops.ResizeNearestNeighbor if is_nearest(node) else tf.raw_ops.ResizeBilinear
    return x.holding(operation(images=x.tensor, size=[result[axis] for axis in x.order[1:3]], **placing._asdict()))


def space_to_depth(work: Translation, node: NodeProto, x: Laid) -> Laid:
    x = x.arranged(channels_last(4))
    return x.holding(tf.nn.space_to_depth(x.tensor, attribute(node, "blocksize")))


def depth_to_space(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translate a DepthToSpace, which the chip lacks, as a transposed convolution of ones and zeros."""
    x = x.arranged(channels_last(4))
    side = attribute(node, "blocksize")
    result = work.shape(node.output[0])
    ones = np.eye(x.shape[1], dtype=np.float32)
    depth = x.shape[1]
    if attribute(node, "mode") == b"CRD":
        filters = ones.reshape(-1, side, side, depth).transpose(1, 2, 0, 3)
    else:
        filters = ones.reshape(side, side, -1, depth)
    tensor = tf.nn.conv2d_transpose(x.tensor, filters, [result[axis] for axis in x.order], side, "VALID")
    return x.holding(work.rounded_as(tensor, node.output[0]))


def _part(x: Laid, cuts: Mapping[int, slice]) -> Laid:
    by_position = {x.position(axis): cut for axis, cut in cuts.items()}
    taken = [range(size)[by_position.get(position, slice(None))] for position, size in enumerate(x.tensor.shape)]
    starts = [each.start for each in taken]
    steps = [each.step for each in taken]
    if max(steps) == 1:
        return x.holding(tf.slice(x.tensor, starts, [len(each) for each in taken]))
    return x.holding(tf.strided_slice(x.tensor, starts, [each.stop for each in taken], steps))


MOVEMENTS: dict[str, Callable[[Translation, NodeProto, Laid], Laid | list[Laid]]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), reshape),
    "SpaceToDepth": space_to_depth,
    "DepthToSpace": depth_to_space,
    "Transpose": transpose,
    "Concat": concat,
    "Slice": slicing,
    "Gather": gather,
    "Split": split,
    "Pad": pad,
    "Resize": resize,
}
