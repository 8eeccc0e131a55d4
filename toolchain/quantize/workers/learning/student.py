"""The int8 graph as a chip will compute it, with the weights, biases and grids that are being fitted."""

from dataclasses import dataclass

import torch
from onnx import NodeProto
from torch import Tensor

from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.quantize.workers.layers import Layer, layers_of, set_operands
from toolchain.quantize.workers.learning.kernels import rounded_kernel
from toolchain.quantize.workers.learning.program import Program, Values, along_channels
from toolchain.quantize.workers.learning.rounding import rounded
from toolchain.quantize.workers.learning.start import Start
from toolchain.quantize.workers.weights import Weights


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A layer's weights while they are fitted."""

    exact: Tensor
    integers: Rounded | None  # None in a float layer
    used: Tensor  # the values that the layer computes with


class Student(Program):
    """A program that rounds wherever the chip will."""

    def __init__(self, start: Start) -> None:
        super().__init__(start.candidate.floats)
        graph = start.candidate.floats.graph
        self.start = start
        self.index = Index(graph)
        self.encodings = start.candidate.encodings
        self.layers = {name: layer for name, layer in layers_of(graph, self.index).items() if layer.has_bias}
        self.biases = {name: self._first_bias(layer) for name, layer in self.layers.items()}
        self.kernels: dict[str, Kernel] = {}
        for name, layer in self.layers.items():
            self.set_kernel(name, self.constants[layer.node.input[1]])
        self._stored = {node.name: self._stored_constants(node) for node in graph.node}
        self._spans = {each.owner: self.encodings.grid_of(name).range for name, each in self.encodings.rounded.items()}

    def set_kernel(self, layer: str, exact: Tensor) -> None:
        if layer in self.encodings.integer_nodes:
            integers = rounded_kernel(exact.numpy(), self.layers[layer].output_axis, self.encodings.scheme)
            self.kernels[layer] = Kernel(exact=exact, integers=integers, used=torch.from_numpy(integers.values))
        else:
            self.kernels[layer] = Kernel(exact=exact, integers=None, used=exact)

    def set_grid(self, owner: str, grid: Grid) -> None:
        self._spans[owner] = grid.range

    def as_stored(self, name: str, true: Tensor) -> Tensor:
        """Scales a tensor of the float model as this graph holds it."""
        if (scaling := self.start.scalings.get(name)) is None:
            return true
        return (true - along_channels(scaling.offset, true)).div_(along_channels(scaling.divisor, true))

    def candidate(self) -> Candidate:
        """Gives the candidate with the weights, the biases and the ranges that have been fitted."""
        operands = {}
        weights = {}
        for name, kernel in self.kernels.items():
            operands[name, 1] = kernel.used.numpy()
            operands[name, 2] = self.biases[name].numpy()
            if kernel.integers:
                weights[name] = Weights(kernel=kernel.integers, bias=operands[name, 2])
        model = copy_of(self.start.candidate.floats)
        set_operands(model.graph, operands)
        ranges = {name: self._spans[each.owner] for name, each in self.encodings.rounded.items()}
        return self.start.candidate.with_graph(with_shapes(model)).with_weights(weights).with_ranges(ranges)

    def operands(self, node: NodeProto, values: Values) -> list[Tensor | None]:
        operands = super().operands(node, values)
        if node.name in self.encodings.integer_nodes:
            for position, name in enumerate(node.input):
                if (rounding := self.encodings.rounded.get(name)) and rounding.on_reading:
                    operands[position] = rounded(values[name], self._spans[rounding.owner])
        for position, constant in self._stored[node.name].items():
            operands[position] = constant
        if node.name in self.layers:
            operands[1:] = self.kernels[node.name].used, self.biases[node.name]
        return operands

    def written(self, name: str, value: Tensor) -> Tensor:
        rounding = self.encodings.rounded.get(name)
        if rounding is None or rounding.on_reading:
            return value
        return rounded(value, self._spans[rounding.owner])

    def _first_bias(self, layer: Layer) -> Tensor:
        node = layer.node
        if any(node.input[2:]):
            return self.constants[node.input[2]]
        return torch.zeros(self.index.shape(node.output[0])[1] or 1)

    def _stored_constants(self, node: NodeProto) -> dict[int, Tensor]:
        """Rounds the constants that are not fitted, by position."""
        if node.name not in self.encodings.integer_nodes or node.name in self.layers:
            return {}
        constants = self.encodings.constants_of(node, self.index)
        return {position: torch.tensor(each.values) for position, each in constants.items()}
