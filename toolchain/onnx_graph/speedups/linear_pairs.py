"""Joins two convolutions that have no activation between them, where the second is 1 x 1. It spares a rounding too."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import names_of
from toolchain.onnx_graph.speedups.convolution import Convolution, is_convolution, is_pointwise
from toolchain.onnx_graph.speedups.draft import Change, Draft

MOST_GROWTH = 16  # of the number of weights. It only spares working out pairs that could never pay


def join_linear_pair(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes one convolution in place of this 1 x 1 convolution and the one before it."""
    earlier = graph.private_writer(node.input[0], "Conv") if node.op_type == "Conv" else None
    if earlier is None or not is_convolution(earlier, graph) or not is_pointwise(node, graph):
        return
    first = Convolution.from_node(earlier, graph)
    second = Convolution.from_node(node, graph)
    joined_size = len(second.weights) * first.groups * first.weights[0].size
    if joined_size > MOST_GROWTH * (first.weights.size + second.weights.size):
        return

    mixing = second.weights[:, :, 0, 0].astype(np.float64)
    bias = np.zeros(len(mixing)) if first.bias is None else mixing @ first.bias
    if second.bias is not None:
        bias += second.bias
    first = first.dense()
    joined = replace(first, weights=np.tensordot(mixing, first.weights, axes=1), bias=bias)
    change = Change(f"join {earlier.name} and {node.name}", graph)
    made = joined.add_to(change, earlier.input[0], node.output[0], instead_of=node)
    made.doc_string = "\n".join([*names_of(node)[1:], *names_of(earlier)])
    yield change
