"""How a target prices a graph for one of its chips, with no compiler."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol

from onnx import GraphProto

from toolchain.onnx_graph.index import with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.records.cost import LayerCost, Pricing


class CostModel(Protocol):
    """A target's prices for one chip.

    A search asks hundreds of times, so it reads shapes and never weights. Graphs have their shapes inferred.
    """

    def layers(self, graph: GraphProto, integer_nodes: Set[str]) -> list[LayerCost]:
        """Prices each layer that the chip would run, and each conversion. The other nodes run in the chip's float."""

    def on_host(self, tail: GraphProto) -> float:
        """Prices the end of a model that the host runs in float, in the same unit."""


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What a candidate costs, in its pricing's unit."""

    on_chip: float
    on_host: float

    @property
    def total(self) -> float:
        return self.on_chip + self.on_host


def cost_of(candidate: Candidate, cost_model: CostModel) -> Cost:
    layers = cost_model.layers(candidate.floats.graph, candidate.encodings.integer_nodes)
    on_host = cost_model.on_host(with_shapes(candidate.tail).graph) if candidate.tail else 0.0
    return Cost(on_chip=sum(layer.cost for layer in layers), on_host=on_host)


def cost_model_of(pricing: Pricing) -> CostModel:
    """Loads the cost model that a pricing names."""
    model: CostModel = pricing.model.load()(**pricing.settings)
    return model
