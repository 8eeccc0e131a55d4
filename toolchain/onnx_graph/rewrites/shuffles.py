"""Rewrites pixel shuffles as DepthToSpace in DCR mode or SpaceToDepth, and repeated pixels as a Resize.

Exporters also spell them through tensors of five or six axes, which NPUs lack. Those are recognised by what they do
to an image whose pixels are numbered.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.layout import TO_NCHW, TO_NHWC
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of, merged
from toolchain.onnx_graph.rewrites.resizes import REPEATING
from toolchain.onnx_graph.rewrites.transposes import BY_VALUE

VIEWS = ("Reshape", "Squeeze", "Unsqueeze")
MOVING = (*VIEWS, "Transpose", "Tile", "Expand")


def recognise_shuffle(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a detour through five or more axes by the shuffle or the Resize that it amounts to."""
    if node.op_type not in VIEWS or len(graph.sizes(node.output[0])) != 4 or not graph.is_float(node.output[0]):
        return None
    chain = [node]
    while len(graph.sizes(chain[0].input[0])) > 4:
        if (earlier := graph.writer(chain[0].input[0], *MOVING)) is None:
            return None
        chain.insert(0, earlier)
    x = chain[0].input[0]
    if len(chain) < 2 or len(graph.sizes(x)) != 4:
        return None
    numbered = np.arange(math.prod(graph.sizes(x))).reshape(graph.sizes(x))
    moved = numbered
    for each in chain:
        moved = rearranged(moved, each, graph.sizes(each.output[0]))

    layouts = list(product((False, True), repeat=2))  # whether it takes NHWC, and whether it gives NHWC
    beside = [graph.writer(x, "Transpose"), *graph.consumers[node.output[0]]]
    if any(each is not None and attribute(each, "perm") in (TO_NHWC, TO_NCHW) for each in beside):
        layouts.reverse()  # repeated columns of NHWC would also pass for repeated rows of NCHW
    for takes_nhwc, gives_nhwc in layouts:
        first = []
        source = x
        before = numbered
        if takes_nhwc:
            first.append(graph.step(node, "channels_first", "Transpose", [x], perm=TO_NCHW))
            source = first[0].output[0]
            before = numbered.transpose(TO_NCHW)
        inner = node
        after = moved
        if gives_nhwc:
            inner = graph.step(node, "shuffled", "Identity", [])  # only its name and its output are used
            after = moved.transpose(TO_NCHW)
        if made := next(_equivalents(inner, x=source, before=before, after=after, graph=graph), None):
            if gives_nhwc:
                made.append(instead_of(node, "Transpose", inner.output, perm=TO_NHWC))
            return first + made
    return None


def depth_first(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Turns PyTorch's order of channels, CRD, into DCR by reordering the convolution that writes them."""
    if node.op_type != "DepthToSpace" or attribute(node, "mode") != b"CRD" or graph.is_rounded(node):
        return None
    side = attribute(node, "blocksize")
    shape = graph.sizes(node.input[0])
    if not shape or not graph.is_float(node.input[0]):
        return None
    order = np.arange(shape[1]).reshape(-1, side * side).T.ravel()
    x = node.input[0]
    if shape[1] == side * side:
        return [merged(node, node, [x], mode="DCR")]
    activation = graph.private_writer(x, *BY_VALUE)
    conv = graph.private_writer(x if activation is None else activation.input[0], "Conv")
    constants = [graph.constant(name) for name in conv.input[1:] if name] if conv is not None else []
    if conv is None or attribute(conv, "group", 1) > 1 or any(each is None for each in constants):
        weights = picking(order, len(order), node, graph)
        made = [graph.step(node, "reordered", "Conv", [x, weights])]
    else:
        stored = [graph.store(f"{conv.name}/reordered", each[order]) for each in constants if each is not None]
        placeholder = graph.step(conv, "reordered", "Conv", [])  # only its output's name is used
        made = [merged(conv, placeholder, [conv.input[0], *stored])]
        if activation is not None:
            placeholder = graph.step(activation, "reordered", "Relu", [])
            made.append(merged(activation, placeholder, [made[0].output[0], *activation.input[1:]]))
    return [*made, merged(node, node, made[-1].output, mode="DCR")]


def rearranged(values: Array, node: NodeProto, shape: list[int]) -> Array:
    """Applies a node that only moves or repeats values to an array. `shape` is that of its result."""
    if node.op_type == "Transpose":
        return values.transpose(attribute(node, "perm"))
    if node.op_type == "Tile":
        return np.tile(values, np.array(shape) // values.shape)
    return np.broadcast_to(values, shape) if node.op_type == "Expand" else values.reshape(shape)


def _equivalents(node: NodeProto, x: str, before: Array, after: Array, graph: Editor) -> Iterator[list[NodeProto]]:
    """Yields each list of nodes that turns one numbered NCHW image into the other."""
    _, channels, height, width = before.shape
    _, _, rows, columns = after.shape
    if rows % height == columns % width == 0 and (rows, columns) != (height, width):
        down = rows // height
        across = columns // width
        if np.array_equal(before.repeat(down, 2).repeat(across, 3), after):
            scales = graph.store(f"{node.name}/scales", [1.0, 1.0, down, across])
            yield [instead_of(node, "Resize", [x, "", scales], **REPEATING)]
        for mode in ("DCR", "CRD"):
            if down == across and np.array_equal(_to_depth(after, down, mode), before):
                yield [instead_of(node, "DepthToSpace", [x], blocksize=down, mode=mode)]
    side = height // rows
    if side > 1 and (rows * side, columns * side) == (height, width):
        if np.array_equal(_to_depth(before, side, "DCR"), after):
            yield [instead_of(node, "SpaceToDepth", [x], blocksize=side)]
        if np.array_equal(_to_depth(before, side, "CRD"), after) and graph.writer(x, "DequantizeLinear") is None:
            blocks = graph.step(node, "blocks", "SpaceToDepth", [x], blocksize=side)
            order = np.arange(channels * side * side).reshape(-1, channels).T.ravel()
            yield [blocks, instead_of(node, "Conv", [blocks.output[0], picking(order, len(order), node, graph)])]


def _to_depth(image: Array, side: int, mode: str) -> Array:
    batch, channels, height, width = image.shape
    blocks = image.reshape(batch, channels, height // side, side, width // side, side)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(batch, -1, height // side, width // side)


def picking(order: Array, channels: int, node: NodeProto, graph: Editor) -> str:
    """Stores the weights of a convolution that only reorders channels, which is exact in int8."""
    return graph.store(f"{node.name}/order", np.eye(channels)[order, :, None, None])
