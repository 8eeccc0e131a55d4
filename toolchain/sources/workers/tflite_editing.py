"""Small edits of a TFLite model that has been unpacked into the objects of its schema."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array

BUILTIN = schema.BuiltinOperator
NO_BUFFER = 0  # Every file's first buffer is empty, for the tensors that are computed.


def pack(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def builtin_of(operator: schema.OperatorT, model: schema.ModelT) -> int:
    """Returns an operator's member of BUILTIN. Older files hold it in another field."""
    code = model.operatorCodes[operator.opcodeIndex]
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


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
    model.operatorCodes.append(operator_code(builtin))
    operator = schema.OperatorT()
    operator.opcodeIndex = len(model.operatorCodes) - 1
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
