"""A quantization as one value: where a graph is rounded, each tensor's grid, and each layer's integers.

Remedies and learning edit it. QDQ, Rockchip's table and TFLite are exports of it, and make nothing up.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from onnx import GraphProto, NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.grids import Grid, Range, Rounded
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.roundings import Rounding, roundings
from toolchain.quantize.workers.selection import COMBINING, WEIGHTED, int8_nodes
from toolchain.quantize.workers.weights import Weights, nearest
from toolchain.records.scheme import PORTABLE, QuantScheme


@dataclass(frozen=True, eq=False, kw_only=True)
class Encodings:
    """A graph's quantization. It has grids and weights for what is in float too, so a layer can go back to integers."""

    scheme: QuantScheme
    float_nodes: frozenset[str]  # those that were asked for. Others follow from them, or have no integer form
    integer_nodes: frozenset[str]
    rounded: Mapping[str, Rounding]  # by tensor
    grids: Mapping[str, Grid]  # each tensor's own. `grid_of` gives the one that it is rounded to
    weights: Mapping[str, Weights]  # by layer
    state_outputs: Mapping[str, str] = field(default_factory=dict)  # by input. The two ends of a state share a grid

    @classmethod
    def plain(
        cls,
        graph: GraphProto,
        ranges: Mapping[str, Range],
        *,
        scheme: QuantScheme = PORTABLE,
        float_nodes: Iterable[str] = (),
    ) -> "Encodings":
        """Makes the plain quantization of a graph that has its shapes: each weight goes to its nearest integer."""
        empty = cls(scheme=scheme, float_nodes=frozenset(), integer_nodes=frozenset(), rounded={}, grids={}, weights={})
        return empty.with_float_nodes(graph, float_nodes).with_ranges(graph, ranges).with_nearest_weights(graph)

    def with_float_nodes(self, graph: GraphProto, float_nodes: Iterable[str]) -> Self:
        """Decides again where to round, after a change to the graph or to its float nodes."""
        float_nodes = frozenset(float_nodes)
        index = Index(graph)
        integer_nodes = frozenset(int8_nodes(graph, index, float_nodes))
        rounded = roundings(graph, index, self.scheme, integer_nodes)
        return replace(self, float_nodes=float_nodes, integer_nodes=integer_nodes, rounded=rounded)

    def with_ranges(self, graph: GraphProto, ranges: Mapping[str, Range]) -> Self:
        """Gives each of these tensors the finest grid that holds its range."""
        scheme = self.scheme
        bits = {name: scheme.bits_after(node.op_type) for node in graph.node for name in node.output}
        grids = {
            name: Grid.spanning(low, high, bits=bits.get(name, scheme.activation_bits), symmetric=scheme.symmetric)
            for name, (low, high) in ranges.items()
        }
        return replace(self, grids={**self.grids, **grids})

    def with_weights(self, weights: Mapping[str, Weights]) -> Self:
        return replace(self, weights={**self.weights, **weights})

    def with_nearest_weights(self, graph: GraphProto, *, kept: Iterable[str] = ()) -> Self:
        """Rounds each layer's weights afresh, but for the layers that are `kept`."""
        index = Index(graph)
        known = {name: self.weights[name] for name in kept if name in self.weights}
        layers = layers_of(graph, index)
        weights = {name: known.get(name) or nearest(layer, index, self.scheme) for name, layer in layers.items()}
        return replace(self, weights=weights)

    def grid_of(self, tensor: str) -> Grid:
        """Gives the grid that a rounded tensor lies on."""
        return self._shared_grids[self.rounded[tensor].owner]

    def constants_of(self, node: NodeProto, index: Index) -> dict[int, Rounded]:
        """Gives the constant operands of an integer node as the chip stores them, by position."""
        if node.name in self.weights and node.input[0] in self.rounded:
            return self.weights[node.name].operands(input_scale=self.grid_of(node.input[0]).scale)
        if node.op_type not in WEIGHTED + COMBINING:
            return {}
        operands = node.input[:2] if node.op_type in WEIGHTED else node.input
        constants = {position: index.constant(name) for position, name in enumerate(operands)}
        return {position: self._as_activation(values) for position, values in constants.items() if values is not None}

    def _as_activation(self, values: Array) -> Rounded:
        scheme = self.scheme
        low = float(np.min(values))
        high = float(np.max(values))
        return Grid.spanning(low, high, bits=scheme.activation_bits, symmetric=scheme.symmetric).rounded(values)

    @cached_property
    def _shared_grids(self) -> Mapping[str, Grid]:
        """The grid of each owner. One that several tensors share is widened, to clip none more than its own would."""
        grids = dict(self.grids)
        if self.scheme.joined_scale_ops:
            for name, rounding in self.rounded.items():
                if name != rounding.owner and name in self.grids:
                    grids[rounding.owner] = self._covering(grids[rounding.owner], self.grids[name])
        for owners in self._owners_of_states():
            shared = reduce(self._covering, (grids[name] for name in sorted(owners)))
            grids.update(dict.fromkeys(owners, shared))
        return grids

    def _owners_of_states(self) -> list[set[str]]:
        """Groups the owners whose grids must be equal, so that no state is rounded a second time on its way round."""
        groups: list[set[str]] = []
        for ends in self.state_outputs.items():
            if all(name in self.rounded for name in ends):
                owners = {self.rounded[name].owner for name in ends}
                touching = [group for group in groups if group & owners]
                groups = [group for group in groups if not group & owners]
                groups.append(owners.union(*touching))
        return groups

    def _covering(self, grid: Grid, other: Grid) -> Grid:
        low = min(grid.range[0], other.range[0])
        high = max(grid.range[1], other.range[1])
        if (low, high) == grid.range:
            return grid
        return Grid.spanning(low, high, bits=grid.bits, symmetric=self.scheme.symmetric)
