"""Rewrites ShuffleNet's reordering of channels, whose five axes would end an Edge TPU's part of the model."""

import math

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of
from toolchain.onnx_graph.rewrites.shuffles import VIEWS, picking, rearranged

MOVING = (*VIEWS, "Transpose", "Gather")


def pick_channels(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces such a reordering by a 1x1 convolution. It is recognised by what it does to numbered values."""
    result = graph.sizes(node.output[0])
    if node.op_type not in MOVING or len(result) != 4:
        return None
    chain = [node]
    while len(graph.sizes(chain[0].input[0])) != 4:
        if (earlier := graph.writer(chain[0].input[0], *MOVING)) is None:
            return None
        chain.insert(0, earlier)
    x = chain[0].input[0]
    shape = graph.sizes(x)
    if shape[2:] != result[2:] or all(len(graph.sizes(each.output[0])) <= 4 for each in chain):
        return None

    numbered = np.arange(math.prod(shape)).reshape(shape)
    moved = numbered
    for each in chain:
        if each.op_type != "Gather":
            moved = rearranged(moved, each, graph.sizes(each.output[0]))
        elif (positions := graph.constant(each.input[1])) is not None:
            moved = moved.take(positions, attribute(each, "axis", 0))
        else:
            return None
    order = moved[0, :, 0, 0] // math.prod(shape[2:]) % shape[1]
    if not np.array_equal(numbered[:, order], moved):
        return None
    return [instead_of(node, "Conv", [x, picking(order, shape[1], node, graph)])]
