"""Works out what a change would do to a graph, and prices the part that it touches."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from toolchain.onnx_graph.index import names_of, reads, with_shapes
from toolchain.onnx_graph.speedups.draft import Change, Draft
from toolchain.records.cost import LayerCost

Price = Callable[[GraphProto], Sequence[LayerCost]]

REACH = 2  # how many nodes away a change can alter what fuses: a convolution takes in a sum, and the ReLU after it


@dataclass(frozen=True)
class Load:
    """What layers ask of a chip. Cycles and bytes are zero where the cost model does not count them."""

    cost: float
    cycles: float
    read_bytes: float

    @classmethod
    def total(cls, layers: Sequence[LayerCost]) -> "Load":
        return cls(
            cost=sum(layer.cost for layer in layers),
            cycles=sum(layer.cycles for layer in layers),
            read_bytes=sum(layer.read_bytes for layer in layers),
        )

    def growth_of(self, whole: "Load") -> float:
        """Returns the fraction by which this saving increases the whole's cycles or traffic, whichever is larger."""
        cycles_saved = self.cycles / max(whole.cycles, 1)
        traffic_saved = self.read_bytes / max(whole.read_bytes, 1)
        return -min(cycles_saved, traffic_saved)

    def __add__(self, other: "Load") -> "Load":
        return Load(
            cost=self.cost + other.cost,
            cycles=self.cycles + other.cycles,
            read_bytes=self.read_bytes + other.read_bytes,
        )

    def __sub__(self, other: "Load") -> "Load":
        return Load(
            cost=self.cost - other.cost,
            cycles=self.cycles - other.cycles,
            read_bytes=self.read_bytes - other.read_bytes,
        )


class Trial:
    """A change, with what it would save.

    A price is a sum over layers, so only the changed nodes and their neighbours are priced, before and after.
    """

    def __init__(self, change: Change, graph: Draft, price: Price) -> None:
        self.change = change
        self._graph = graph
        self._constants = graph.constants | change.constants
        self._nodes = _in_order(graph.nodes, change.nodes, graph.outputs)

        remaining = {id(node) for node in self._nodes}
        self.removed = [node for node in graph.nodes if id(node) not in remaining]
        near = _neighbours([*self.removed, *change.nodes], graph)
        before = self._part([node for node in graph.nodes if node.name in near], near)
        after = with_shapes(self._part([node for node in self._nodes if node.name in near], near))
        self._values = {value.name: value for value in after.graph.value_info}
        self.saved = Load.total(price(before.graph)) - Load.total(price(after.graph))

    def touches(self, names: Set[str]) -> bool:
        """Says whether the change removes or replaces a node that has one of these names."""
        return any(not names.isdisjoint(names_of(node)) for node in self.removed)

    def applied(self) -> Draft:
        """Returns the graph with the change made."""
        values = self._values | self._graph.values
        return Draft(self._graph.original, nodes=self._nodes, constants=self._constants, values=values)

    def _part(self, nodes: list[NodeProto], near: Set[str]) -> ModelProto:
        """Returns these nodes as a model of their own."""
        graph = self._graph
        written = dict.fromkeys(name for node in nodes for name in node.output)
        read = dict.fromkeys(name for node in nodes for name in reads(node) if name not in written)
        leaving = [
            name
            for name in written
            if name in graph.outputs or any(reader.name not in near for reader in graph.consumers.get(name, ()))
        ]
        part = GraphProto(
            node=nodes,
            initializer=[self._constants[name] for name in read if name in self._constants],
            input=self._described(name for name in read if name not in self._constants),
            output=self._described(leaving),
            value_info=self._described(name for name in written if name not in leaving),
        )
        return ModelProto(graph=part, ir_version=graph.original.ir_version, opset_import=graph.original.opset_import)

    def _described(self, names: Iterable[str]) -> list[ValueInfoProto]:
        return [self._graph.values[name] for name in names if name in self._graph.values]


def _in_order(old: list[NodeProto], new: list[NodeProto], outputs: Set[str]) -> list[NodeProto]:
    """Returns the nodes that the outputs need, each after those that it reads. Old ones keep their order."""
    writers = {name: node for node in (*old, *new) for name in node.output}
    needed: set[str] = set()
    waiting = list(outputs)
    while waiting:
        name = waiting.pop()
        if name in writers and name not in needed:
            needed.add(name)
            waiting += reads(writers[name])

    ordered: dict[int, NodeProto] = {}
    waiting = [name for node in reversed(old) for name in node.output if name in needed]
    while waiting:
        node = writers[waiting[-1]]
        lacking = [name for name in reads(node) if name in writers and id(writers[name]) not in ordered]
        if lacking:
            waiting += reversed(lacking)
        else:
            ordered[id(node)] = node
            waiting.pop()
    return list(ordered.values())


def _neighbours(nodes: list[NodeProto], graph: Draft) -> set[str]:
    """Returns the names of these nodes, and of all within reach of them."""
    found = {node.name: node for node in nodes}
    for _ in range(REACH):
        tensors = {name for node in (*nodes, *found.values()) for name in (*reads(node), *node.output)}
        for name in tensors.difference(graph.constants):
            found |= {reader.name: reader for reader in graph.consumers.get(name, ())}
            if name in graph.producer:
                found[graph.producer[name].name] = graph.producer[name]
    return set(found)
