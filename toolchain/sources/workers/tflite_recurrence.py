"""Spells TFLite's fused recurrent layers out in plain operators.

Such a layer keeps its state in variable tensors, which it overwrites. One that reads a single step at each call is
streaming, and its state is carried. One that reads a whole sequence starts each call from zeros.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array
from toolchain.sources.shapes import plain
from toolchain.sources.workers.state import cannot_carry
from toolchain.sources.workers.tflite_editing import (
    BUILTIN,
    add_buffer,
    add_tensor,
    builtin_of,
    inputs_of,
    name_of,
    new_operator,
    operator_name,
    reshaping,
)
from toolchain.sources.workers.tflite_variables import Variable

FLOAT32 = schema.TensorType.FLOAT32
OVER_SEQUENCES = (
    BUILTIN.UNIDIRECTIONAL_SEQUENCE_LSTM,
    BUILTIN.UNIDIRECTIONAL_SEQUENCE_RNN,
    BUILTIN.BIDIRECTIONAL_SEQUENCE_LSTM,
    BUILTIN.BIDIRECTIONAL_SEQUENCE_RNN,
)
ACTIVATIONS = {
    schema.ActivationFunctionType.RELU: BUILTIN.RELU,
    schema.ActivationFunctionType.RELU_N1_TO_1: BUILTIN.RELU_N1_TO_1,
    schema.ActivationFunctionType.RELU6: BUILTIN.RELU6,
    schema.ActivationFunctionType.TANH: BUILTIN.TANH,
}
# These are positions among the inputs of an LSTM. Each group of four is for its input, forget, cell and output gates.
LSTM_WEIGHTS = slice(1, 5)
LSTM_RECURRENT_WEIGHTS = slice(5, 9)
LSTM_BIASES = slice(12, 16)
LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)  # peepholes, a projection and layer normalisation


class Speller:
    """Collects the operators that replace one fused layer. Tensors are given by their indices."""

    def __init__(self, layer: schema.OperatorT, model: schema.ModelT) -> None:
        self.inputs = inputs_of(layer)
        self.options = layer.builtinOptions
        self.operators: list[schema.OperatorT] = []
        self._model = model
        self._graph = model.subgraphs[0]
        self._prefix = name_of(self._graph.tensors[layer.outputs[0]])

    def shape(self, tensor: int) -> list[int]:
        return [int(size) for size in self._graph.tensors[tensor].shape]

    def apply(self, builtin: int, *operands: int, shape: Sequence[int] | None = None, options: object = None) -> int:
        """Adds an operator, and returns its result. That has the shape of its first operand unless another is given."""
        result = self._tensor(shape or self.shape(operands[0]))
        self.operators.append(new_operator(self._model, builtin, inputs=operands, outputs=[result], options=options))
        return result

    def constant(self, values: Array) -> int:
        index = self._tensor(values.shape)
        self._graph.tensors[index].buffer = add_buffer(self._model, values)
        if values.dtype == np.int32:
            self._graph.tensors[index].type = schema.TensorType.INT32
        return index

    def add(self, left: int, right: int) -> int:
        return self.apply(BUILTIN.ADD, left, right, options=schema.AddOptionsT())

    def multiply(self, left: int, right: int) -> int:
        return self.apply(BUILTIN.MUL, left, right, options=schema.MulOptionsT())

    def dense(self, rows: int, weights: int, bias: int = -1) -> int:
        shape = [self.shape(rows)[0], self.shape(weights)[0]]
        options = schema.FullyConnectedOptionsT()
        return self.apply(BUILTIN.FULLY_CONNECTED, rows, weights, bias, shape=shape, options=options)

    def activate(self, tensor: int) -> int:
        """Applies the layer's own activation."""
        builtin = ACTIVATIONS.get(self.options.fusedActivationFunction)
        return tensor if builtin is None else self.apply(builtin, tensor)

    def reshape(self, tensor: int, shape: Sequence[int]) -> int:
        result = self._tensor(shape)
        self.operators.append(reshaping(self._model, tensor, result))
        return result

    def slice(self, tensor: int, *, axis: int, start: int, length: int) -> int:
        shape = self.shape(tensor)
        shape[axis] = length
        starts = np.zeros(len(shape), np.int32)
        starts[axis] = start
        bounds = [self.constant(starts), self.constant(np.array(shape, np.int32))]
        return self.apply(BUILTIN.SLICE, tensor, *bounds, shape=shape, options=schema.SliceOptionsT())

    def join(self, tensors: Sequence[int], *, axis: int) -> int:
        shape = self.shape(tensors[0])
        shape[axis] = sum(self.shape(tensor)[axis] for tensor in tensors)
        options = schema.ConcatenationOptionsT(axis=axis)
        return self.apply(BUILTIN.CONCATENATION, *tensors, shape=shape, options=options)

    def _tensor(self, shape: Sequence[int]) -> int:
        name = f"{self._prefix}/{len(self._graph.tensors)}"
        return add_tensor(self._graph, name=name, kind=FLOAT32, shape=list(shape))


class Cell(Protocol):
    def __call__(self, speller: Speller, step: int, state: list[int], /) -> tuple[int, list[int]]:
        """Spells one step of a layer, and returns its output and its next state."""


def spell_out_recurrent_layers(model: schema.ModelT) -> list[Variable]:
    """Replaces the float recurrent layers of the main graph, and returns the state of those that stream."""
    graph = model.subgraphs[0]
    operators = []
    variables = []
    for layer in graph.operators:
        state = [index for index in inputs_of(layer) if index >= 0 and graph.tensors[index].isVariable]
        if not state:
            operators.append(layer)
            continue
        streams = not _reads_a_sequence(layer, model)
        if obstacle := _obstacle(layer, model):
            if streams:
                raise cannot_carry(f"its {operator_name(layer, model)} layer reads one step at a time, and {obstacle}")
            operators.append(layer)  # LiteRT can still run it, with its state reset before each call.
            continue

        spelling, following = _spell_out(layer, state, model)
        operators += spelling
        for present, after in zip(state, following, strict=True):
            tensor = graph.tensors[present]
            tensor.isVariable = False
            zeros = np.zeros(tensor.shape, np.float32)
            if streams:
                name = f"{plain(name_of(graph.tensors[layer.outputs[0]]))}/state"  # The tensor's own says nothing.
                variables.append(
                    Variable(name=name, first_value=zeros, present=present, following=after, in_source=present)
                )
            else:
                tensor.buffer = add_buffer(model, zeros)
    graph.operators = operators
    return variables


def _reads_a_sequence(layer: schema.OperatorT, model: schema.ModelT) -> bool:
    if builtin_of(layer, model) not in OVER_SEQUENCES:
        return False
    shape = model.subgraphs[0].tensors[layer.inputs[0]].shape
    return bool(shape[_time_axis(layer)] > 1)


def _time_axis(layer: schema.OperatorT) -> int:
    return 0 if layer.builtinOptions.timeMajor else 1


def _obstacle(layer: schema.OperatorT, model: schema.ModelT) -> str | None:
    """Says why a layer cannot be spelt out, or returns None if it can."""
    cell = CELLS.get(builtin_of(layer, model))
    inputs = inputs_of(layer)
    if cell is None:
        return "edgekiln has no plain form for it"
    if model.subgraphs[0].tensors[inputs[0]].type != FLOAT32:
        return "is fused in integers, which hides its state"
    if cell is _lstm:
        has_extras = any(index >= 0 for position, index in enumerate(inputs) if position in LSTM_EXTRAS)
        if has_extras or min(inputs[LSTM_WEIGHTS]) < 0:
            return "has peepholes, a projection, layer normalisation or coupled gates"
    return None


def _spell_out(
    layer: schema.OperatorT, state: list[int], model: schema.ModelT
) -> tuple[list[schema.OperatorT], list[int]]:
    """Returns the operators that replace a layer, and the tensors that hold its state after them."""
    speller = Speller(layer, model)
    cell = CELLS[builtin_of(layer, model)]
    given = speller.inputs[0]
    batch = speller.shape(state[0])[0]
    if _reads_a_sequence(layer, model):
        axis = _time_axis(layer)
        outputs = []
        for time in range(speller.shape(given)[axis]):
            step = speller.slice(given, axis=axis, start=time, length=1)
            output, state = cell(speller, speller.reshape(step, [batch, speller.shape(given)[-1]]), state)
            outputs.append(output)
        # Steps side by side in each row lie as those of a batch-major sequence, and one below another as time-major.
        result = speller.join(outputs, axis=axis)
    else:
        result, state = cell(speller, speller.reshape(given, [batch, speller.shape(given)[-1]]), state)
    return [*speller.operators, reshaping(model, result, layer.outputs[0])], state


def _lstm(speller: Speller, step: int, state: list[int]) -> tuple[int, list[int]]:
    hidden, cell = state
    inputs = speller.inputs
    sums = [
        speller.add(speller.dense(step, weights, bias), speller.dense(hidden, recurrent))
        for weights, recurrent, bias in zip(
            inputs[LSTM_WEIGHTS], inputs[LSTM_RECURRENT_WEIGHTS], inputs[LSTM_BIASES], strict=True
        )
    ]
    taking, keeping, candidate, giving = sums
    kept = speller.multiply(cell, speller.apply(BUILTIN.LOGISTIC, keeping))
    taken = speller.multiply(speller.activate(candidate), speller.apply(BUILTIN.LOGISTIC, taking))
    cell = speller.add(kept, taken)
    if limit := speller.options.cellClip:
        cell = speller.apply(BUILTIN.MINIMUM, cell, speller.constant(np.array([limit], np.float32)))
        cell = speller.apply(BUILTIN.MAXIMUM, cell, speller.constant(np.array([-limit], np.float32)))
    hidden = speller.multiply(speller.activate(cell), speller.apply(BUILTIN.LOGISTIC, giving))
    return hidden, [hidden, cell]


def _rnn(speller: Speller, step: int, state: list[int]) -> tuple[int, list[int]]:
    _, weights, recurrent, bias, _ = speller.inputs
    hidden = speller.activate(speller.add(speller.dense(step, weights, bias), speller.dense(state[0], recurrent)))
    return hidden, [hidden]


def _svdf(speller: Speller, step: int, state: list[int]) -> tuple[int, list[int]]:
    """Spells a layer that filters the features of each step, and then the history of each filter's results."""
    _, feature_weights, time_weights, bias, _ = speller.inputs
    batch = speller.shape(step)[0]
    filters, memory = speller.shape(time_weights)
    rank = speller.options.rank
    history = speller.reshape(state[0], [batch, filters, memory])
    newest = speller.reshape(speller.dense(step, feature_weights), [batch, filters, 1])
    history = speller.join([speller.slice(history, axis=2, start=1, length=memory - 1), newest], axis=2)

    terms = speller.reshape(speller.multiply(history, time_weights), [batch, filters // rank, rank * memory])
    last_axis = speller.constant(np.array([2], np.int32))
    output = speller.apply(
        BUILTIN.SUM,
        terms,
        last_axis,
        shape=[batch, filters // rank],
        options=schema.ReducerOptionsT(),
    )
    if bias >= 0:
        output = speller.add(output, bias)
    return speller.activate(output), [history]


CELLS: dict[int, Cell] = {
    BUILTIN.LSTM: _lstm,
    BUILTIN.UNIDIRECTIONAL_SEQUENCE_LSTM: _lstm,
    BUILTIN.RNN: _rnn,
    BUILTIN.UNIDIRECTIONAL_SEQUENCE_RNN: _rnn,
    BUILTIN.SVDF: _svdf,
}
