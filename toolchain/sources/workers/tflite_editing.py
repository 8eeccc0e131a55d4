"""Small edits of a TFLite model that has been unpacked into the objects of its schema."""

import copy
from collections.abc import Iterable, Iterator, Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array

BUILTIN = schema.BuiltinOperator
NO_BUFFER = 0  # Every file's first buffer is empty, for the tensors that are computed.
OPERATOR_NAMES: dict[int, str] = {code: name for name, code in vars(BUILTIN).items() if name.isupper()}


def pack(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def builtin_of(operator: schema.OperatorT, model: schema.ModelT) -> int:
    """Returns an operator's member of BUILTIN. Older files hold it in another field."""
    code = model.operatorCodes[operator.opcodeIndex]
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


def operator_name(operator: schema.OperatorT, model: schema.ModelT) -> str:
    return OPERATOR_NAMES.get(builtin_of(operator, model), "unknown")


def inputs_of(operator: schema.OperatorT) -> list[int]:
    """Returns the indices of an operator's input tensors. An optional one that is left out is -1."""
    return [] if operator.inputs is None else [int(index) for index in operator.inputs]


def outputs_of(operator: schema.OperatorT) -> list[int]:
    return [] if operator.outputs is None else [int(index) for index in operator.outputs]


def name_of(tensor: schema.TensorT) -> str:
    return bytes(tensor.name or b"").decode(errors="replace")


def operator_code(builtin: int) -> schema.OperatorCodeT:
    code = schema.OperatorCodeT()
    code.builtinCode = builtin
    code.deprecatedBuiltinCode = min(builtin, BUILTIN.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return code


def new_operator(
    model: schema.ModelT, builtin: int, *, inputs: Sequence[int], outputs: Sequence[int], options: object = None
) -> schema.OperatorT:
    """Returns a built-in operator, for the caller to place in a subgraph."""
    codes = [code.builtinCode for code in model.operatorCodes]
    if builtin not in codes:
        model.operatorCodes.append(operator_code(builtin))
        codes.append(builtin)
    operator = schema.OperatorT()
    operator.opcodeIndex = codes.index(builtin)
    operator.inputs = list(inputs)
    operator.outputs = list(outputs)
    if options is not None:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        operator.builtinOptions = options
    return operator


def add_buffer(model: schema.ModelT, values: Array) -> int:
    """Stores values in the model, and returns their buffer's index."""
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(values.tobytes(), np.uint8)
    model.buffers.append(buffer)
    return len(model.buffers) - 1


def add_tensor(graph: schema.SubGraphT, *, name: str, kind: int, shape: Sequence[int], buffer: int = NO_BUFFER) -> int:
    """Adds a tensor to a subgraph, and returns its index."""
    tensor = schema.TensorT()
    tensor.name = name.encode()
    tensor.type = kind
    tensor.shape = shape
    tensor.buffer = buffer
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def add_copy(graph: schema.SubGraphT, like: int, *, name: str) -> int:
    """Adds a computed tensor with the type, the shape and the scale of another, and returns its index."""
    tensor = copy.copy(graph.tensors[like])
    tensor.name = name.encode()
    tensor.buffer = NO_BUFFER
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def reshaping(model: schema.ModelT, source: int, result: int) -> schema.OperatorT:
    """Returns an operator that copies one tensor of the main graph into another, whose shape may differ."""
    graph = model.subgraphs[0]
    sizes = np.array(graph.tensors[result].shape, "<i4")
    shape = add_tensor(
        graph,
        name=f"{name_of(graph.tensors[result])}/shape",
        kind=schema.TensorType.INT32,
        shape=[len(sizes)],
        buffer=add_buffer(model, sizes),
    )
    return new_operator(model, BUILTIN.RESHAPE, inputs=[source, shape], outputs=[result])


def called_subgraphs(operators: Iterable[schema.OperatorT], model: schema.ModelT) -> set[int]:
    """Returns the subgraphs that these operators run, such as the body of a loop, and those that they run in turn."""
    called: set[int] = set()
    waiting = list(operators)
    while waiting:
        for options, field in _subgraph_fields(waiting.pop()):
            index = getattr(options, field)
            if index not in called:
                called.add(index)
                waiting += model.subgraphs[index].operators or ()
    return called


def remove_unused(model: schema.ModelT) -> None:
    """Drops the subgraphs, operator codes, tensors and data that the main graph has no use for."""
    subgraphs = sorted({0} | called_subgraphs(model.subgraphs[0].operators, model))
    model.subgraphs = [model.subgraphs[index] for index in subgraphs]
    operators = [operator for graph in model.subgraphs for operator in graph.operators or ()]
    codes = sorted({operator.opcodeIndex for operator in operators})
    model.operatorCodes = [model.operatorCodes[index] for index in codes]
    for operator in operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)
        for options, field in _subgraph_fields(operator):
            setattr(options, field, subgraphs.index(getattr(options, field)))
    _remove_unused_tensors(model.subgraphs[0])

    # A plan of the arena refers to tensors by their former indices.
    model.metadata = [entry for entry in model.metadata or () if entry.name != b"OfflineMemoryAllocation"]
    used = {tensor.buffer for graph in model.subgraphs for tensor in graph.tensors}
    used.update(entry.buffer for entry in model.metadata)
    for index, buffer in enumerate(model.buffers):
        if index not in used:
            buffer.data = None


def _remove_unused_tensors(graph: schema.SubGraphT) -> None:
    lists = [(graph, "inputs"), (graph, "outputs")]
    for operator in graph.operators:
        fields = [field for field in ("inputs", "outputs", "intermediates") if getattr(operator, field) is not None]
        lists += [(operator, field) for field in fields]
    used = sorted({int(index) for owner, field in lists for index in getattr(owner, field) if index >= 0})
    graph.tensors = [graph.tensors[index] for index in used]
    new_indices = {old: new for new, old in enumerate(used)}
    for owner, field in lists:
        setattr(owner, field, [new_indices.get(index, -1) for index in getattr(owner, field)])


def _subgraph_fields(operator: schema.OperatorT) -> Iterator[tuple[object, str]]:
    """Yields each of an operator's options that holds a subgraph's index, with the object that has it."""
    for options in (operator.builtinOptions, operator.builtinOptions2):
        for field in vars(options) if options else ():
            if field.endswith("SubgraphIndex"):
                yield options, field
