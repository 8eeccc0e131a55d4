"""Spells a short LSTM or GRU out as dense layers, for a chip that has only integers and so no such operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute, with_shapes
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, operand, rewritten

MOST_STEPS = 32  # each has its own copy of the recurrent weights
USUAL_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"]}
# The positions of ONNX's operands.
WEIGHTS = 1
RECURRENT_WEIGHTS = 2
BIASES = 3
LENGTHS = 4
INITIAL_HIDDEN = 5
INITIAL_CELL = 6
PEEPHOLES = 7


class Memory(NamedTuple):
    """The tensors that one step hands to the next, each of batch x hidden size. A constant of zeros is None."""

    hidden: str | None
    cell: str | None = None


def unrolled(model: ModelProto) -> ModelProto:
    """Returns the model with each plain LSTM and GRU of a few steps spelt out. It must have its shapes inferred."""
    if not any(node.op_type in USUAL_ACTIVATIONS for node in model.graph.node):
        return model
    return with_shapes(rewritten(model, [_unroll]))


def _unroll(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    if node.op_type not in USUAL_ACTIVATIONS or not _is_plain(node, graph):
        return None
    return _Unrolling(node, graph).nodes()


def _is_plain(node: NodeProto, graph: Editor) -> bool:
    """Says whether a layer runs forwards over a few steps, with constant weights and none of ONNX's variations."""
    activations = USUAL_ACTIVATIONS[node.op_type]
    usual = {"direction": b"forward", "layout": 0, "input_forget": 0, "activations": activations}
    settings = attributes_of(node)
    if "clip" in settings or any(settings.get(key, value) != value for key, value in usual.items()):
        return False
    shape = graph.sizes(node.input[0])
    if not shape or shape[0] > MOST_STEPS or operand(node, PEEPHOLES):
        return False
    lengths = graph.constant(operand(node, LENGTHS))
    if operand(node, LENGTHS) and (lengths is None or (lengths != shape[0]).any()):
        return False
    for name in (operand(node, INITIAL_HIDDEN), operand(node, INITIAL_CELL)):
        if (values := graph.constant(name)) is not None and values.any():
            return False
    return all(name in graph.constants for name in node.input[WEIGHTS : BIASES + 1] if name)


class _Unrolling:
    """Makes the nodes that replace one LSTM or GRU."""

    def __init__(self, node: NodeProto, graph: Editor) -> None:
        self._node = node
        self._graph = graph
        self._made: list[NodeProto] = []
        self._steps, self._batch, self._width = graph.sizes(node.input[0])
        self._weights = self._constant(WEIGHTS)
        self._recurrent = self._constant(RECURRENT_WEIGHTS)
        self._size = self._recurrent.shape[1]
        biases = self._constant(BIASES) if operand(node, BIASES) else np.zeros(2 * len(self._weights))
        self._input_bias, self._recurrent_bias = np.split(biases, 2)

    def nodes(self) -> list[NodeProto]:
        rows = self._reshape(self._node.input[0], [self._steps * self._batch, self._width])
        projected = self._dense(rows, self._weights, self._input_bias)
        memory = Memory(hidden=self._initial(INITIAL_HIDDEN), cell=self._initial(INITIAL_CELL))
        step = self._lstm_step if self._node.op_type == "LSTM" else self._gru_step
        results = []
        for x in self._split(projected, [self._batch] * self._steps, axis=0):
            memory = step(x, memory)
            assert memory.hidden
            results.append(memory.hidden)

        every_step = self._add("Concat", results, axis=0) if len(results) > 1 else results[0]
        last_shape = [1, self._batch, self._size]
        ends = [(every_step, [self._steps, *last_shape]), (memory.hidden, last_shape), (memory.cell, last_shape)]
        for output, (tensor, shape) in zip(self._node.output, ends, strict=False):
            if output and tensor:
                self._reshape(tensor, shape)
                self._made[-1].output[0] = output
        return self._made

    def _lstm_step(self, x: str, memory: Memory) -> Memory:
        sums = self._plus_recurrent(x, memory.hidden, slice(None))
        input_sum, output_sum, forget_sum, candidate_sum = self._split(sums, [self._size] * 4, axis=1)
        input_sigmoid = self._add("Sigmoid", [input_sum])
        candidate = self._add("Tanh", [candidate_sum])
        cell = self._add("Mul", [input_sigmoid, candidate])
        if memory.cell:
            forget_sigmoid = self._add("Sigmoid", [forget_sum])
            kept = self._add("Mul", [forget_sigmoid, memory.cell])
            cell = self._add("Add", [cell, kept])
        output_sigmoid = self._add("Sigmoid", [output_sum])
        squashed_cell = self._add("Tanh", [cell])
        hidden = self._add("Mul", [output_sigmoid, squashed_cell])
        return Memory(hidden=hidden, cell=cell)

    def _gru_step(self, x: str, memory: Memory) -> Memory:
        size = self._size
        sums, candidate = self._split(x, [2 * size, size], axis=1)
        sigmoids = self._add("Sigmoid", [self._plus_recurrent(sums, memory.hidden, slice(2 * size))])
        update, reset = self._split(sigmoids, [size, size], axis=1)

        last_rows = slice(2 * size, None)
        if attribute(self._node, "linear_before_reset"):
            recalled = self._recurrent_product(memory.hidden, last_rows)
            candidate = self._add("Add", [candidate, self._add("Mul", [reset, recalled])])
        else:
            recalled_hidden = self._add("Mul", [reset, memory.hidden]) if memory.hidden else None
            candidate = self._plus_recurrent(candidate, recalled_hidden, last_rows)
        candidate = self._add("Tanh", [candidate])

        change = self._add("Sub", [candidate, memory.hidden]) if memory.hidden else candidate
        return Memory(hidden=self._add("Sub", [candidate, self._add("Mul", [update, change])]))

    def _plus_recurrent(self, x: str, hidden: str | None, rows: slice) -> str:
        return self._add("Add", [x, self._recurrent_product(hidden, rows)])

    def _recurrent_product(self, hidden: str | None, rows: slice) -> str:
        """Applies these rows of the recurrent weights and their bias. With no hidden state, it is the bias alone."""
        if hidden is None:
            return self._graph.store(f"{self._node.name}/bias", self._recurrent_bias[rows])
        return self._dense(hidden, self._recurrent[rows], self._recurrent_bias[rows])

    def _initial(self, position: int) -> str | None:
        name = operand(self._node, position)
        if not name or name in self._graph.constants:
            return None
        return self._reshape(name, [self._batch, self._size])

    def _constant(self, position: int) -> Array:
        """Returns an operand's values for the one direction."""
        values = self._graph.constant(self._node.input[position])
        assert values is not None
        return np.asarray(values[0])

    def _dense(self, x: str, weights: Array, bias: Array) -> str:
        stored_weights = self._graph.store(f"{self._node.name}/weights", weights)
        stored_bias = self._graph.store(f"{self._node.name}/bias", bias)
        return self._add("Gemm", [x, stored_weights, stored_bias], transB=1)

    def _reshape(self, x: str, shape: list[int]) -> str:
        return self._add("Reshape", [x, self._graph.store(f"{self._node.name}/shape", shape)])

    def _split(self, x: str, sizes: list[int], *, axis: int) -> list[str]:
        if len(sizes) == 1:
            return [x]
        first = self._add("Split", [x, self._graph.store(f"{self._node.name}/sizes", sizes)], axis=axis)
        self._made[-1].output.extend(self._graph.fresh(f"{first}/{part}") for part in range(1, len(sizes)))
        return list(self._made[-1].output)

    def _add(self, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        result = self._graph.fresh(f"{self._node.name}/{op}_{len(self._made)}")
        self._made.append(helper.make_node(op, inputs, [result], name=result, **attributes))
        return result
