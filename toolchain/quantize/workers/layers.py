"""The nodes that have weights, where their channels lie, and how they take factors for those."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, copy_of, prune, replace_all
from toolchain.quantize.workers.selection import WEIGHTED


@dataclass(frozen=True)
class Layer:
    node: NodeProto
    output_axis: int | None  # of the weights: each position along it has its own scale
    has_bias: bool  # one for each channel, or room for that
    rescalable: bool  # its weights can take a factor for each channel of its input and of its output

    def by_input(self, values: Array, weights: Array) -> Array:
        """A value for each channel of its input, laid out beside the weights that read it."""
        if (groups := attribute(self.node, "group", 1)) > 1:
            return values.reshape(groups, -1, 1, 1).repeat(len(weights) // groups, axis=0)
        return _along(values, 1 if self.output_axis == 0 else 0, weights.ndim)

    def by_output(self, values: Array, weights: Array) -> Array:
        return _along(values, self.output_axis, weights.ndim)

    def summed(self, terms: Array) -> Array:
        """For each channel of its output, of something in the shape of the weights."""
        return np.asarray(terms.sum(tuple(axis for axis in range(terms.ndim) if axis != self.output_axis)))


def layers_of(graph: GraphProto, index: Index) -> dict[str, Layer]:
    return {node.name: _layer(node, index) for node in graph.node if _has_weights(node, index)}


def rescaled(model: ModelProto, shares: Mapping[str, Array]) -> ModelProto:
    """The layers that write these tensors divide each channel by its share, and those that read them multiply."""
    model, index = copy_of(model), Index(model.graph)
    changed = {}
    for layer in layers_of(model.graph, index).values():
        node = layer.node
        reading = shares.get(node.input[0])
        writing = shares.get(node.output[0])
        if (reading is None and writing is None) or (weights := index.constant(node.input[1])) is None:
            continue
        if reading is not None:
            weights = weights * layer.by_input(reading, weights)
        changed[node.name, 1] = weights if writing is None else weights / layer.by_output(writing, weights)
        if writing is not None and any(node.input[2:]):
            changed[node.name, 2] = index.constant(node.input[2]) / writing
    set_operands(model.graph, changed)
    return model


def set_operands(graph: GraphProto, operands: Mapping[tuple[str, int], Array]) -> None:
    """By node and position. They get names of their own, since nodes may share a constant."""
    nodes = {node.name: node for node in graph.node}
    made = {}
    for (node, position), values in operands.items():
        name = f"{node}/adjusted{position}"
        inputs = nodes[node].input
        replace_all(inputs, [*inputs[:position], name, *inputs[position + 1 :]])
        made[name] = numpy_helper.from_array(values.astype(np.float32), name)
    replace_all(graph.initializer, [*(each for each in graph.initializer if each.name not in made), *made.values()])
    prune(graph)


def _along(values: Array, axis: int | None, rank: int) -> Array:
    return values.reshape([-1 if each == axis else 1 for each in range(rank)])


def _has_weights(node: NodeProto, index: Index) -> bool:
    if node.op_type not in WEIGHTED or node.input[0] in index.constants:
        return False
    return node.input[1] in index.constants and index.is_float(node.input[1])


def _layer(node: NodeProto, index: Index) -> Layer:
    rank = len(index.shape(node.input[1]))
    axis = None
    if node.op_type == "Conv" or attribute(node, "transB"):
        axis = 0
    elif attribute(node, "group", 1) == 1 and (node.op_type == "ConvTranspose" or rank == 2):
        axis = 1

    has_bias = node.op_type != "MatMul"
    if any(node.input[2:]):
        has_bias = node.input[2] in index.constants and index.shape(node.input[2]) == index.shape(node.output[0])[1:2]
    rescalable = has_bias and axis is not None and rank in (2, 4) and not attribute(node, "transA")
    return Layer(node, axis, has_bias, rescalable)
