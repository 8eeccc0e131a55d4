"""How a target prices a graph for one of its chips, with no compiler."""

from collections.abc import Set
from typing import Protocol

from onnx import GraphProto

from toolchain.records.cost import LayerCost, Pricing


class CostModel(Protocol):
    """A search asks it hundreds of times, so it reads shapes and never weights. Graphs have their shapes inferred."""

    def layers(self, graph: GraphProto, integer_nodes: Set[str]) -> list[LayerCost]:
        """Prices each layer that the chip would run, and each conversion. The other nodes run in the chip's float."""

    def on_host(self, tail: GraphProto) -> float:
        """Prices the end of a model that the host runs in float, in the same unit."""


def cost_model_of(pricing: Pricing) -> CostModel:
    model: CostModel = pricing.model.load()(**pricing.settings)
    return model
