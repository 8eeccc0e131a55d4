"""Rewrites a TFLite file that keeps state between calls, so that the state is inputs and outputs."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array
from toolchain.records.state import State
from toolchain.sources.workers.state import state_names, state_starting_at
from toolchain.sources.workers.tflite_editing import (
    BUILTIN,
    add_copy,
    builtin_of,
    name_of,
    pack,
    remove_unused,
    reshaping,
)
from toolchain.sources.workers.tflite_recurrence import spell_out_recurrent_layers
from toolchain.sources.workers.tflite_variables import Variable, remove_resource_variables


@dataclass(frozen=True, kw_only=True)
class StateInput:
    """An input that stands for one of the source's variables."""

    name: str
    state: State  # in real values
    first_value: Array  # in the input's own type
    source_tensor: int  # where the source holds the next value, after a call


@dataclass(frozen=True, kw_only=True)
class Stateless:
    """A TFLite file that remembers nothing."""

    content: bytes
    state_inputs: list[StateInput]

    @property
    def states(self) -> dict[str, State]:
        return {each.name: each.state for each in self.state_inputs}


def with_explicit_state(content: bytes) -> Stateless:
    """Gives each variable an input for its value, and an output for its next. Other files come back as they are."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    operators_before = list(graph.operators)
    variables = []
    if any(builtin_of(operator, model) == BUILTIN.VAR_HANDLE for operator in graph.operators):
        variables += remove_resource_variables(model)
    variables += spell_out_recurrent_layers(model)
    if graph.operators == operators_before:
        return Stateless(content=content, state_inputs=[])

    taken = [name_of(graph.tensors[index]) for index in (*graph.inputs, *graph.outputs)]
    names = state_names([variable.name for variable in variables], taken)
    state_inputs = [_expose(variable, name, model) for variable, name in zip(variables, names, strict=True)]
    model.signatureDefs = None  # They list the former inputs and outputs.
    remove_unused(model)
    return Stateless(content=pack(model), state_inputs=state_inputs)


def _expose(variable: Variable, name: str, model: schema.ModelT) -> StateInput:
    """Makes a variable an input, and its next value an output with the same shape and scale."""
    graph = model.subgraphs[0]
    tensor = graph.tensors[variable.present]
    state = state_starting_at(name, _real_values(variable.first_value, tensor))
    for other in graph.tensors:
        if name_of(other) in (name, state.output):
            other.name += b"/inner"
    tensor.name = name.encode()
    tensor.isVariable = False

    # The next value is copied, since it may be an answer too, or an input.
    output = add_copy(graph, variable.present, name=state.output)
    graph.operators.append(reshaping(model, variable.following, output))
    graph.inputs = [*graph.inputs, variable.present]
    graph.outputs = [*graph.outputs, output]
    return StateInput(name=name, state=state, first_value=variable.first_value, source_tensor=variable.in_source)


def _real_values(stored: Array, tensor: schema.TensorT) -> Array:
    grid = tensor.quantization
    if grid is None or grid.scale is None or stored.dtype.kind == "f":
        return stored
    return np.asarray((stored.astype(np.float32) - int(grid.zeroPoint[0])) * grid.scale[0])
