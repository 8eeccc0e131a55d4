"""A float graph with its encodings: what the search varies, what learning improves, and what a target exports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.channels import channel_axes
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.qdq import write_qdq
from toolchain.quantize.workers.selection import touched_by
from toolchain.quantize.workers.weights import Weights


@dataclass(frozen=True, eq=False)
class Candidate:
    """One quantization of a model. It is a value: each change gives a new one."""

    floats: ModelProto  # with its shapes
    encodings: Encodings
    tail: ModelProto | None = None
    rescaled: bool = False  # some inner channels no longer have the imported model's values

    # What only the search needs, and is not stored.
    corrected: bool = False  # its biases make up for the rounding of its weights
    calibrators: Mapping[str, str] = field(default_factory=dict)  # the one that chose each tensor's range
    edits: Mapping[str, str] = field(default_factory=dict)  # a hash of what was done to each tensor with new values

    @cached_property
    def channel_axes(self) -> Mapping[str, int]:
        return channel_axes(self.floats.graph)

    def with_ranges(self, ranges: Mapping[str, Range]) -> Self:
        return replace(self, encodings=self.encodings.with_ranges(self.floats.graph, ranges))

    def with_weights(self, weights: Mapping[str, Weights]) -> Self:
        return replace(self, encodings=self.encodings.with_weights(weights))

    def with_float_nodes(self, nodes: Iterable[str]) -> Self:
        """Keeps exactly these nodes in float, besides those that must be."""
        return replace(self, encodings=self.encodings.with_float_nodes(self.floats.graph, nodes))

    def leaving_in_float(self, *nodes: str) -> Self:
        """Keeps these nodes in float too."""
        return self.with_float_nodes(self.encodings.float_nodes.union(nodes))

    def with_graph(self, floats: ModelProto) -> Self:
        """Moves to an edited graph. Layers that the edit left alone keep their integers, and tensors their grids."""
        before = Index(self.floats.graph)
        after = Index(floats.graph)
        known = {node.name: _constants(node, before) for node in self.floats.graph.node}
        kept = [node.name for node in floats.graph.node if known.get(node.name) == _constants(node, after)]
        encodings = self.encodings.with_float_nodes(floats.graph, self.encodings.float_nodes)
        return replace(self, floats=floats, encodings=encodings.with_nearest_weights(floats.graph, kept=kept))

    def touched_by_integers(self) -> set[str]:
        """Names the activations that integer nodes read or write."""
        return set(touched_by(self.encodings.integer_nodes, self.floats.graph))

    def quantized(self) -> ModelProto:
        """Gives the graph in QDQ form."""
        return write_qdq(self.floats, self.encodings)


def _constants(node: NodeProto, index: Index) -> list[object]:
    return [node.op_type, *(index.constants.get(name) for name in node.input[1:])]
