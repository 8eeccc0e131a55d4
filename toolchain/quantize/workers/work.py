"""The cost model of a CPU, and of any target that has none of its own: it counts work, in int8 multiply-adds."""

import math
from collections.abc import Set

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.records.cost import LayerCost

PER_VALUE = 16  # the multiply-adds that take as long as writing one value, or converting it
IN_FLOAT = 2  # times the work of integers
FREE = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Relu", "Clip")  # no pass of their own


class Work:
    """A `CostModel` that knows no chip."""

    def layers(self, graph: GraphProto, integer_nodes: Set[str]) -> list[LayerCost]:
        index = Index(graph)
        costs = []
        for node in graph.node:
            is_integer = node.name in integer_nodes
            costs.append(_layer(node, index, is_integer=is_integer))
            for name in filter(index.is_float, node.output):
                if any((reader.name in integer_nodes) != is_integer for reader in index.consumers[name]):
                    costs.append(_conversion(name, index))
        return costs

    def on_host(self, tail: GraphProto) -> float:
        return sum(layer.cost for layer in self.layers(tail, frozenset()))


def _layer(node: NodeProto, index: Index, *, is_integer: bool) -> LayerCost:
    work = 0
    if node.op_type not in FREE:
        work = macs_of(node, index) + PER_VALUE * sum(_size(name, index) for name in node.output)
    if is_integer:
        return LayerCost(name=node.name, operator=node.op_type, cost=work, reason="work in integers")
    return LayerCost(name=node.name, operator=node.op_type, cost=IN_FLOAT * work, reason="work in float")


def _conversion(tensor: str, index: Index) -> LayerCost:
    work = PER_VALUE * _size(tensor, index)
    return LayerCost(name=tensor, operator="Convert", cost=work, reason="converting between integers and float")


def _size(name: str, index: Index) -> int:
    return math.prod(size or 1 for size in index.shape(name))
