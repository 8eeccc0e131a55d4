"""Takes the resource variables out of a TFLite model. Each read becomes the value that was last assigned."""

import copy
from dataclasses import dataclass

from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array
from toolchain.sources.workers.litert import plain_interpreter
from toolchain.sources.workers.state import cannot_carry
from toolchain.sources.workers.tflite_editing import (
    BUILTIN,
    add_buffer,
    builtin_of,
    called_subgraphs,
    inputs_of,
    name_of,
    operator_name,
    pack,
    reshaping,
)

SETTING_UP = (BUILTIN.CALL_ONCE, BUILTIN.VAR_HANDLE)
ACCESSING = (BUILTIN.READ_VARIABLE, BUILTIN.ASSIGN_VARIABLE)


@dataclass(frozen=True, kw_only=True)
class Variable:
    """A value that one call leaves for the next. Tensors are given by their indices in the main graph."""

    name: str
    first_value: Array
    present: int  # holds the value as a call starts
    following: int  # holds it as the call ends
    in_source: int  # likewise, in the file as it was


def remove_resource_variables(model: schema.ModelT) -> list[Variable]:
    """Removes every operator on variables from the main graph, and returns the variables that are state.

    One that is never assigned becomes a constant, and one that is assigned before it is read is a mere temporary.
    """
    graph = model.subgraphs[0]
    handles = _handles(model)
    _refuse_other_uses(model, handles)
    first_reads = _reads_before_any_assignment(model, handles)
    first_values = _first_values(model, first_reads)

    latest: dict[str, int] = {}  # the tensor that holds each variable's value at this point
    kept = []
    for operator in graph.operators:
        builtin = builtin_of(operator, model)
        if builtin == BUILTIN.ASSIGN_VARIABLE:
            handle, value = operator.inputs
            latest[handles[handle]] = value
        elif builtin == BUILTIN.READ_VARIABLE:
            name = handles[operator.inputs[0]]
            if name in latest:
                kept.append(reshaping(model, latest[name], operator.outputs[0]))
            else:
                latest[name] = operator.outputs[0]
        elif builtin not in SETTING_UP:
            kept.append(operator)
    graph.operators = kept

    variables = []
    for name, read in first_reads.items():
        present = read.outputs[0]
        tensor = graph.tensors[present]
        tensor.shape = list(first_values[name].shape)
        tensor.shapeSignature = None
        if latest[name] == present:
            tensor.buffer = add_buffer(model, first_values[name])
        else:
            variables.append(
                Variable(
                    name=name,
                    first_value=first_values[name],
                    present=present,
                    following=latest[name],
                    in_source=latest[name],
                )
            )
    return variables


def _handles(model: schema.ModelT) -> dict[int, str]:
    """Returns the name of the variable that each handle of the main graph stands for."""
    graph = model.subgraphs[0]
    handles = {}
    for operator in graph.operators:
        if builtin_of(operator, model) == BUILTIN.VAR_HANDLE:
            options = operator.builtinOptions
            name = b"/".join(filter(None, [options.container, options.sharedName])).decode(errors="replace")
            handles[int(operator.outputs[0])] = name or name_of(graph.tensors[operator.outputs[0]])
    return handles


def _refuse_other_uses(model: schema.ModelT, handles: dict[int, str]) -> None:
    """Refuses a variable that a loop or a branch uses, since it is then not known what each read gives."""
    for operator in model.subgraphs[0].operators:
        if builtin_of(operator, model) in (*SETTING_UP, *ACCESSING):
            continue
        inner = [each for index in called_subgraphs([operator], model) for each in model.subgraphs[index].operators]
        uses_inside = any(builtin_of(each, model) in ACCESSING for each in inner)
        if uses_inside or not handles.keys().isdisjoint(inputs_of(operator)):
            raise cannot_carry(f"it uses a variable inside the operator {operator_name(operator, model)}")


def _reads_before_any_assignment(model: schema.ModelT, handles: dict[int, str]) -> dict[str, schema.OperatorT]:
    first_accesses: dict[str, schema.OperatorT] = {}
    for operator in model.subgraphs[0].operators:
        if builtin_of(operator, model) in ACCESSING:
            first_accesses.setdefault(handles[operator.inputs[0]], operator)
    return {name: each for name, each in first_accesses.items() if builtin_of(each, model) == BUILTIN.READ_VARIABLE}


def _first_values(model: schema.ModelT, reads: dict[str, schema.OperatorT]) -> dict[str, Array]:
    """Returns each variable's first value, from a copy of the model that only sets them up and reads them."""
    if not reads:
        return {}
    graph = copy.copy(model.subgraphs[0])
    graph.operators = [operator for operator in graph.operators if builtin_of(operator, model) in SETTING_UP]
    graph.operators += reads.values()
    graph.inputs = []
    graph.outputs = [read.outputs[0] for read in reads.values()]
    reading = copy.copy(model)
    reading.subgraphs = [graph, *model.subgraphs[1:]]
    reading.signatureDefs = None

    interpreter = plain_interpreter(pack(reading))
    interpreter.allocate_tensors()
    interpreter.invoke()
    return {name: interpreter.get_tensor(read.outputs[0]) for name, read in reads.items()}
