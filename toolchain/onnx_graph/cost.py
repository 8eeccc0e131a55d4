"""Counts the multiply-adds of a graph whose shapes are known."""

import math
from collections.abc import Iterable

from onnx import GraphProto, ModelProto, NodeProto

from toolchain.onnx_graph.index import Index, attribute, with_shapes

MULTIPLYING = ("Conv", "ConvTranspose", "Gemm", "MatMul")
LAYERS = (*MULTIPLYING, "LSTM", "GRU", "RNN")

MOST_ON_HOST = 0.1  # the fraction of the multiply-adds that may move to the tail without the user asking for it


def macs_of(node: NodeProto, index: Index) -> int:
    """Counts a node's multiply-adds. An axis of unknown size counts as 1."""
    if node.op_type not in MULTIPLYING:
        return 0
    data, weights, result = ([size or 1 for size in index.shape(name)] for name in (*node.input[:2], node.output[0]))
    if node.op_type == "Conv":
        return math.prod(result) * math.prod(weights[1:])
    if node.op_type == "ConvTranspose":
        return math.prod(data) * math.prod(weights[1:])
    summed_axis = 0 if attribute(node, "transA") else -1
    terms = data[summed_axis] if data else 1
    return math.prod(result) * terms


def mac_share(nodes: Iterable[NodeProto], graph: GraphProto) -> float:
    """Returns these nodes' share of the graph's multiply-adds."""
    index = Index(graph)
    part = sum(macs_of(node, index) for node in nodes)
    total = sum(macs_of(node, index) for node in graph.node)
    return part / max(1, total)


def float_mac_share(model: ModelProto) -> float:
    """Returns the share of a QDQ graph's multiply-adds that have an operand that is not dequantized."""
    graph = with_shapes(model).graph
    index = Index(graph)

    def is_int8(name: str) -> bool:
        source = index.producer.get(name)
        if source is not None and source.op_type in ("Transpose", "Reshape"):
            return is_int8(source.input[0])
        return source is not None and source.op_type == "DequantizeLinear"

    total = 0
    in_float = 0
    for node in graph.node:
        macs = macs_of(node, index)
        total += macs
        if not all(is_int8(name) for name in node.input[:2]):
            in_float += macs
    return round(in_float / max(1, total), 4)
