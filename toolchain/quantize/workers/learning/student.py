"""The int8 graph as `write_qdq` will write it, with all that can be learned about it."""

from collections.abc import Iterable

import torch
from onnx import NodeProto, numpy_helper
from torch import Tensor

from toolchain.onnx_graph.index import Index, copy_of, prune, replace_all, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.learning.program import Program, Values
from toolchain.quantize.workers.learning.rounding import Ranges, rounded
from toolchain.quantize.workers.learning.start import Start
from toolchain.quantize.workers.learning.weights import Weights


class Student(Program):
    def __init__(self, start: Start) -> None:
        super().__init__(start.candidate.floats)
        self._candidate = start.candidate
        self._encodings = encodings = start.candidate.encodings
        graph = start.candidate.floats.graph
        self._on_reading = {name for name, each in encodings.rounded.items() if each.on_reading}
        self._on_writing = encodings.rounded.keys() - self._on_reading

        owned = {each.owner: encodings.grid_of(name).range for name, each in encodings.rounded.items()}
        pinned = frozenset(each.owner for name, each in encodings.rounded.items() if name in start.pinned)
        self.ranges = Ranges(owned, pinned, encodings.scheme.symmetric)
        self.share_growth = {group: torch.zeros_like(each, requires_grad=True) for group, each in start.shares.items()}
        self._shares = {name: each for group, each in start.shares.items() for name in group}
        self._index = Index(graph)
        layers = layers_of(graph, self._index).items()
        self.layers = {name: Weights(layer, self.constants, self._shares, start) for name, layer in layers}
        self._stored = {node.name: self._rounded_constants(node) for node in graph.node}
        self._grids: Values = {}
        self._growth: Values = {}

    def answers(self, inputs: Values, names: Iterable[str]) -> Values:
        """These tensors, at the size that they have in the float model."""
        self._grids, self._growth = self.ranges.grids(), self._current_growth()
        values = self(inputs)
        return {name: self._true(name, values[name]) for name in names}

    def settle(self) -> None:
        """Fixes the weights and the shares."""
        for each in self.share_growth.values():
            each.requires_grad_(False)
        growth = self._current_growth()
        for name, layer in self.layers.items():
            layer.settle(growth, name in self._encodings.integer_nodes)

    def candidate(self) -> Candidate:
        model, growth = copy_of(self._candidate.floats), self._current_growth()
        learned: Values = {}
        for node in (node for node in model.graph.node if node.name in self.layers):
            operands = self.layers[node.name].operands(growth, node.name in self._encodings.integer_nodes)
            names = [f"{node.name}/learned{position}" for position in range(1, len(operands) + 1)]
            replace_all(node.input, [node.input[0], *names, *node.input[len(names) + 1 :]])
            learned |= zip(names, operands, strict=True)
        kept = [each for each in model.graph.initializer if each.name not in learned]
        made = [numpy_helper.from_array(each.detach().numpy(), name) for name, each in learned.items()]
        replace_all(model.graph.initializer, kept + made)
        prune(model.graph)
        return self._candidate.with_graph(with_shapes(model)).with_ranges(self.ranges.current())

    def _operands(self, node: NodeProto, values: Values) -> list[Tensor | None]:
        operands, in_int8 = super()._operands(node, values), node.name in self._encodings.integer_nodes
        for position, name in enumerate(node.input if in_int8 else ()):
            if name in self._on_reading:
                operands[position] = rounded(values[name], self._grids[self._encodings.rounded[name].owner])
        for position, constant in self._stored[node.name].items():
            operands[position] = constant
        if node.name in self.layers:
            learned = self.layers[node.name].operands(self._growth, in_int8)
            operands[1 : len(learned) + 1] = learned
        return operands

    def _result(self, name: str, value: Tensor) -> Tensor:
        return rounded(value, self._grids[self._encodings.rounded[name].owner]) if name in self._on_writing else value

    def _current_growth(self) -> Values:
        factors = {group: each.exp() for group, each in self.share_growth.items()}
        return {name: each for group, each in factors.items() for name in group}

    def _true(self, name: str, value: Tensor) -> Tensor:
        if name not in self._shares:
            return value
        return value * (self._shares[name] * self._growth[name]).reshape(-1, *[1] * (value.ndim - 2))

    def _rounded_constants(self, node: NodeProto) -> dict[int, Tensor]:
        """Those that are no layer's weights, by position."""
        if node.name not in self._encodings.integer_nodes or node.name in self.layers:
            return {}
        constants = self._encodings.constants_of(node, self._index)
        return {position: torch.tensor(each.values) for position, each in constants.items()}
