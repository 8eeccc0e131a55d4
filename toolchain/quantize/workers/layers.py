"""The nodes that have weights, where their channels lie, and how they take factors for those."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, copy_of, prune, replace_all
from toolchain.quantize.workers.selection import WEIGHTED


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A node that multiplies by constant weights."""

    node: NodeProto
    output_axis: int | None  # of the weights: each position along it has its own scale
    has_bias: bool  # one for each channel, or room for that
    rescalable: bool  # its weights can take a factor for each channel of its input and of its output

    def weights(self, index: Index) -> Array:
        """Reads its float weights."""
        weights = index.constant(self.node.input[1])
        assert weights is not None
        return weights

    def by_input(self, values: Array, weights: Array) -> Array:
        """Lays out a value for each channel of its input beside the weights that read that channel."""
        if (groups := attribute(self.node, "group", 1)) > 1:
            by_group = values.reshape([groups, -1] + [1] * (weights.ndim - 2))
            return by_group.repeat(len(weights) // groups, axis=0)
        return _along(values, 1 if self.output_axis == 0 else 0, weights.ndim)

    def by_output(self, values: Array, weights: Array) -> Array:
        """Lays out a value for each channel of its output beside the weights that make that channel."""
        return _along(values, self.output_axis, weights.ndim)

    def summed(self, terms: Array) -> Array:
        """Adds up an array in the shape of the weights, to one value for each channel of its output."""
        return np.asarray(terms.sum(tuple(axis for axis in range(terms.ndim) if axis != self.output_axis)))


def layers_of(graph: GraphProto, index: Index) -> dict[str, Layer]:
    return {node.name: _layer(node, index) for node in graph.node if _has_weights(node, index)}


def rescaled(model: ModelProto, divisors: Mapping[str, Array]) -> ModelProto:
    """Makes the layers that write these tensors divide each channel by its divisor, and their readers multiply."""
    index = Index(model.graph)
    result = copy_of(model)
    changed = {}
    for layer in layers_of(result.graph, index).values():
        node = layer.node
        reading = divisors.get(node.input[0])
        writing = divisors.get(node.output[0])
        if reading is None and writing is None:
            continue
        weights = layer.weights(index)
        if reading is not None:
            weights = weights * layer.by_input(reading, weights)
        if writing is not None:
            weights = weights / layer.by_output(writing, weights)
        changed[node.name, 1] = weights
        if writing is not None and any(node.input[2:]):
            changed[node.name, 2] = index.constant(node.input[2]) / writing
    set_operands(result.graph, changed)
    return result


def set_operands(graph: GraphProto, operands: Mapping[tuple[str, int], Array]) -> None:
    """Replaces constant operands, given by node and position. Each gets a new name, since nodes may share one."""
    nodes = {node.name: node for node in graph.node}
    made = {}
    for (node, position), values in operands.items():
        name = f"{node}/adjusted{position}"
        inputs = nodes[node].input
        replace_all(inputs, [*inputs[:position], name, *inputs[position + 1 :]])
        made[name] = numpy_helper.from_array(values.astype(np.float32), name)
    kept = [each for each in graph.initializer if each.name not in made]
    replace_all(graph.initializer, [*kept, *made.values()])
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
    rescalable = has_bias and axis is not None and not attribute(node, "transA")
    return Layer(node=node, output_axis=axis, has_bias=has_bias, rescalable=rescalable)
