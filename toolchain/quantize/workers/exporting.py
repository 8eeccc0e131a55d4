"""A quantized model as a target reads it, whether it has encodings or came as a QDQ graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from onnx import GraphProto, ModelProto

from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.qdq import operand_name, with_rounded_constants, write_qdq
from toolchain.quantize.workers.roundings import roundings
from toolchain.quantize.workers.selection import is_fused
from toolchain.quantize.workers.storing import read_candidate
from toolchain.quantize.workers.unpacking import unpack
from toolchain.records.files import ENCODINGS, ModelFiles
from toolchain.records.scheme import PORTABLE, Fusion, QuantScheme


@dataclass(frozen=True, eq=False)
class Exportable:
    """A model or a part of one. Each of its forms is worked out when it is first asked for.

    `graph` is the form to cut: the float graph that goes with `given`. Without given encodings it is the source's own
    graph, which is then taken apart once. That may also be a float graph, in which nothing is rounded.
    """

    graph: ModelProto
    given: Encodings | None = None
    scheme: QuantScheme = PORTABLE  # says what fuses in a source's own graph

    @classmethod
    def read(cls, files: ModelFiles, scheme: QuantScheme = PORTABLE) -> Self:
        if ENCODINGS not in files:
            return cls(read_model(files.onnx), scheme=scheme)
        candidate = read_candidate(files)
        return cls(candidate.floats, candidate.encodings)

    def part(self, graph: ModelProto) -> Self:
        """Moves to a graph that was cut from `graph`."""
        return replace(self, graph=with_shapes(graph) if self.given else graph)

    @property
    def encodings(self) -> Encodings:
        return self.given or self._unpacked.encodings

    @property
    def structure(self) -> GraphProto:
        """The nodes and shapes of `floats`, for a reader that needs no constant's values."""
        return self.graph.graph if self.given else self.floats.graph

    @cached_property
    def floats(self) -> ModelProto:
        """The float graph, with the constants that the chip will have."""
        return with_rounded_constants(self.graph, self.given) if self.given else self._unpacked.floats

    @cached_property
    def qdq(self) -> ModelProto:
        return write_qdq(self.graph, self.given) if self.given else self.graph

    def qdq_fusing(self, fusions: tuple[Fusion, ...]) -> ModelProto:
        """Gives the QDQ graph for a reader that knows only these fusions, and needs a scale on all other tensors."""
        if self.given is None or self.given.scheme.fusions == fusions:
            return self.qdq
        scheme = replace(self.given.scheme, fusions=fusions)
        wanted = roundings(self.graph.graph, Index(self.graph.graph), scheme, self.given.integer_nodes)
        rounded = {name: each for name, each in wanted.items() if each.owner in self.given.grids}
        return write_qdq(self.graph, replace(self.given, scheme=scheme, rounded=rounded))

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """The range of each tensor that is rounded."""
        return {name: self.encodings.grid_of(name).range for name in self.encodings.rounded}

    @cached_property
    def constant_grids(self) -> dict[str, Grid]:
        """The grid of each rounded constant of `floats`, as far as it is known."""
        if self.given is None:
            return {name: grid for name, grid in self.encodings.grids.items() if name not in self.encodings.rounded}
        index = Index(self.graph.graph)
        return {
            operand_name(node, position): constant.grid
            for node in self.graph.graph.node
            if node.name in self.given.integer_nodes
            for position, constant in self.given.constants_of(node, index).items()
        }

    @cached_property
    def fused(self) -> frozenset[str]:
        """The tensors of `graph` that lie inside a layer of the chip, in integers or in float."""
        index = Index(self.graph.graph)
        scheme = self.given.scheme if self.given else self.scheme
        nodes = {node.name for node in self.graph.graph.node}
        inside = (name for name in index.producer if is_fused(name, index, scheme, nodes))
        return frozenset(inside).difference(self.given.rounded if self.given else ())

    @cached_property
    def accumulated(self) -> frozenset[str]:
        """The tensors inside integer layers, which the chip holds only in an accumulator."""
        nodes = (node for node in self.graph.graph.node if node.name in self.encodings.integer_nodes)
        return self.fused.intersection(name for node in nodes for name in node.output)

    def with_own_constants(self, tail: ModelProto) -> ModelProto:
        """Gives layers that were cut off for the host the weights and biases that recovery chose for them."""
        return with_rounded_constants(tail, self.given) if self.given else tail

    @cached_property
    def _unpacked(self) -> Candidate:
        return unpack(self.graph, self.scheme)
