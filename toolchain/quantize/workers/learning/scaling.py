"""Stores a tensor's channels at other sizes than they have in the float model, with the layers around it adapted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.quantize.workers.layers import layers_of, rescaled, set_operands


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """How a tensor is stored: true = stored * divisor + offset, with a value for each channel."""

    divisor: Array
    offset: Array

    def stored(self, true: Array) -> Array:
        return np.asarray((true - self.offset) / self.divisor)

    def then(self, later: "Scaling") -> "Scaling":
        """Joins this with a scaling of the values that it stores."""
        return Scaling(divisor=self.divisor * later.divisor, offset=self.offset + later.offset * self.divisor)


def scaled(model: ModelProto, scalings: Mapping[str, Scaling]) -> ModelProto:
    """Makes the layers that write these tensors give the stored values, and those that read them take those."""
    index = Index(model.graph)
    offsets = {name: each.offset for name, each in scalings.items() if each.offset.any()}
    biases = {}
    for name, layer in layers_of(model.graph, index).items():
        node = layer.node
        if node.input[0] not in offsets and node.output[0] not in offsets:
            continue
        weights = layer.weights(index)
        bias = index.constant(node.input[2]) if any(node.input[2:]) else np.zeros(1)
        if node.input[0] in offsets:
            bias = bias + layer.summed(weights * layer.by_input(offsets[node.input[0]], weights))
        biases[name, 2] = np.asarray(bias - offsets.get(node.output[0], np.zeros(1)))
    shifted = copy_of(model)
    set_operands(shifted.graph, biases)
    return with_shapes(rescaled(shifted, {name: each.divisor for name, each in scalings.items()}))
