"""Translates operators that only move values."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last, natural
from toolchain.targets.tflite.workers.conversion.sampling import is_nearest, sampled_at, tflite_sampling
from toolchain.targets.tflite.workers.conversion.translation import (
    Laid,
    Translation,
    Translator,
    bordered,
    gathered,
    shaped,
)


def reshape(work: Translation, node: NodeProto, x: Laid) -> Laid:
    name = node.output[0]
    shape = work.shape(name)
    reader = work.index.only_consumer(name)
    weights = work.constant(reader, 1) if reader and reader.op_type in ("Gemm", "MatMul") else None
    feeds_dense_layer = weights is not None and weights.ndim == 2
    if shape[:-1] == [1] and feeds_dense_layer:  # Its weights are shuffled, in place of the data.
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
    cuts = {axis: slice(start, end, step) for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)}
    return _part(x, cuts)


def gather(work: Translation, node: NodeProto, x: Laid) -> Laid:
    axis = attribute(node, "axis", 0)
    picked = work.constant(node, 1).ravel() % x.shape[axis]
    return x.holding(gathered(x.tensor, x.position(axis), picked)).reshaped(work.shape(node.output[0]))


def split(work: Translation, node: NodeProto, x: Laid) -> list[Laid]:
    axis = attribute(node, "axis", 0)
    lengths = [work.shape(name)[axis] for name in node.output]
    edges = np.cumsum([0, *lengths]).tolist()
    return [_part(x, {axis: slice(start, end)}) for start, end in pairwise(edges)]


def pad(work: Translation, node: NodeProto, x: Laid) -> Laid:
    amounts = np.zeros((len(x.order), 2), np.int32)
    amounts[work.constant(node, 3, slice(None))] = work.constant(node, 1).reshape(2, -1).T
    if amounts.min() < 0:
        cropped = np.maximum(-amounts, 0).tolist()
        x = _part(x, {axis: slice(before, -after or None) for axis, (before, after) in enumerate(cropped)})
    added = np.maximum(amounts, 0)[list(x.order)].tolist()
    mode = attribute(node, "mode", b"constant").decode()
    if mode != "constant":
        return x.holding(bordered(x.tensor, added, mode))
    return x.holding(tf.pad(x.tensor, added, constant_values=np.float32(work.constant(node, 2, 0)).item()))


def resize(work: Translation, node: NodeProto, x: Laid) -> Laid:
    result = work.shape(node.output[0])
    sampling = tflite_sampling(node, work.index)
    if sampling is None:
        for axis, picked in enumerate(sampled_at(node, work.index) or ()):
            x = x.holding(gathered(x.tensor, x.position(axis), picked))
        return x
    x = x.arranged(channels_last(4) if result[1] == x.shape[1] else natural(4))
    operation = tf.raw_ops.ResizeNearestNeighbor if is_nearest(node) else tf.raw_ops.ResizeBilinear
    return x.holding(operation(images=x.tensor, size=[result[axis] for axis in x.order[1:3]], **sampling._asdict()))


def space_to_depth(work: Translation, node: NodeProto, x: Laid) -> Laid:
    x = x.arranged(channels_last(4))
    return x.holding(tf.nn.space_to_depth(x.tensor, attribute(node, "blocksize")))


def depth_to_space(work: Translation, node: NodeProto, x: Laid) -> Laid:
    """Translates a DepthToSpace, which an Edge TPU lacks, as a transposed convolution of ones and zeros."""
    x = x.arranged(channels_last(4))
    side = attribute(node, "blocksize")
    result = work.shape(node.output[0])
    depth = x.shape[1]
    ones = np.eye(depth, dtype=np.float32)
    if attribute(node, "mode") == b"CRD":
        filters = ones.reshape(-1, side, side, depth).transpose(1, 2, 0, 3)
    else:
        filters = ones.reshape(side, side, -1, depth)
    shape = [result[axis] for axis in x.order]
    tensor = tf.nn.conv2d_transpose(x.tensor, filters, output_shape=shape, strides=side, padding="VALID")
    return x.holding(work.rounded_as(tensor, node.output[0]))


def _part(x: Laid, cuts: Mapping[int, slice]) -> Laid:
    """Slices a tensor along the ONNX axes that `cuts` has."""
    by_position = {x.position(axis): cut for axis, cut in cuts.items()}
    taken = [range(size)[by_position.get(position, slice(None))] for position, size in enumerate(x.tensor.shape)]
    starts = [each.start for each in taken]
    steps = [each.step for each in taken]
    if max(steps) == 1:
        return x.holding(tf.slice(x.tensor, starts, [len(each) for each in taken]))
    return x.holding(tf.strided_slice(x.tensor, starts, [each.stop for each in taken], steps))


MOVEMENTS: dict[str, Translator] = {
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
