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
    def layers(self, graph: GraphProto, integer_nodes: Set[str]) -> list[LayerCost]:
        index = Index(graph)
        costs = []
        for node in graph.node:
            is_integer = node.name in integer_nodes
            cost = _work(node, index) * (1 if is_integer else IN_FLOAT)
            for name in node.output:
                if any((reader.name in integer_nodes) != is_integer for reader in index.consumers[name]):
                    cost += PER_VALUE * _size(name, index)
            reason = "work in integers" if is_integer else "work in float"
            costs.append(LayerCost(name=node.name, operator=node.op_type, cost=cost, reason=reason))
        return costs

    def on_host(self, tail: GraphProto) -> float:
        return sum(layer.cost for layer in self.layers(tail, frozenset()))


def _work(node: NodeProto, index: Index) -> int:
    if node.op_type in FREE:
        return 0
    return macs_of(node, index) + PER_VALUE * sum(_size(name, index) for name in node.output)


def _size(name: str, index: Index) -> int:
    return math.prod(size or 1 for size in index.shape(name))
