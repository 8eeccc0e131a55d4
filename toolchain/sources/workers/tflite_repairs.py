"""Respells what LiteRT's built-in kernels or tf2onnx cannot read in MediaPipe's TFLite files."""

import struct
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.errors import BuildError

BUILTIN = schema.BuiltinOperator
TRANSPOSED_WITH_BIAS = b"Convolution2DTransposeBias"
SAME = 1  # in that operator's options, which are a C struct of its padding and two strides


def repaired(content: bytes) -> bytes:
    """With dense weights, and built-in operators alone. Most files need nothing."""
    stored = schema.Model.GetRootAs(content)
    codes = [stored.OperatorCodes(at) for at in range(stored.OperatorCodesLength())]
    custom = {at for at, code in enumerate(codes) if code.CustomCode() == TRANSPOSED_WITH_BIAS}
    densify = {at for at, code in enumerate(codes) if code.BuiltinCode() == BUILTIN.DENSIFY}
    if not custom and not densify:
        return content
    model = schema.ModelT.InitFromObj(stored)
    for at in custom:
        model.operatorCodes[at] = _code(BUILTIN.TRANSPOSE_CONV)
    for graph in model.subgraphs:
        graph.operators = [
            made
            for op in graph.operators
            for made in (_as_builtins(op, graph, model) if op.opcodeIndex in custom else [op])
        ]
    if densify:
        _store_dense(model, densify)
    return _packed(model)


def _as_builtins(op: Any, graph: Any, model: Any) -> list[Any]:
    """A transposed convolution, and an addition of its bias."""
    x, weights, bias = op.inputs
    result = graph.tensors[op.outputs[0]]
    padding, across, down = struct.unpack_from("<3i", bytes(op.customOptions))
    size = graph.tensors[x].shape[1:3]
    kernel = graph.tensors[weights].shape[1:3]
    if padding == SAME and list(result.shape[1:3]) != [size[0] * down, size[1] * across]:
        raise BuildError(
            f"The custom operator that writes {result.name.decode()!r} pads its kernel of {list(kernel)} as no "
            "built-in one does.",
            "Name the model that it was converted from.",
        )

    def tensor(role: bytes, kind: int, shape: Any, buffer: int) -> int:
        made = schema.TensorT()
        made.name = result.name + role
        made.type = kind
        made.shape = shape
        made.buffer = buffer
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    shape = tensor(b"/shape", schema.TensorType.INT32, [4], _buffer(np.array(result.shape, "<i4"), model))
    product = tensor(b"/product", result.type, result.shape, 0)
    convolution = schema.OperatorT()
    addition = schema.OperatorT()
    convolution.opcodeIndex = op.opcodeIndex
    convolution.inputs = [shape, weights, x]
    convolution.outputs = [product]
    convolution.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
    convolution.builtinOptions = options = schema.TransposeConvOptionsT()
    options.padding = schema.Padding.SAME if padding == SAME else schema.Padding.VALID
    options.strideW = across
    options.strideH = down
    model.operatorCodes.append(_code(BUILTIN.ADD))
    addition.opcodeIndex = len(model.operatorCodes) - 1
    addition.inputs = [product, bias]
    addition.outputs = op.outputs
    addition.builtinOptionsType = schema.BuiltinOptions.AddOptions
    addition.builtinOptions = schema.AddOptionsT()
    return [convolution, addition]


def _store_dense(model: Any, densify: set[int]) -> None:
    """LiteRT unpacks the sparse weights, which then take their place."""
    interpreter = Interpreter(
        model_content=_packed(model),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    interpreter.invoke()
    graph = model.subgraphs[0]
    for op in (op for op in graph.operators if op.opcodeIndex in densify):
        sparse = graph.tensors[op.inputs[0]]
        dense = graph.tensors[op.outputs[0]]
        sparse.sparsity = None
        sparse.buffer = dense.buffer = _buffer(interpreter.get_tensor(op.outputs[0]), model)
    graph.operators = [op for op in graph.operators if op.opcodeIndex not in densify]


def _code(builtin: int) -> Any:
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = builtin
    return code


def _buffer(values: Any, model: Any) -> int:
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
    return len(model.buffers) - 1


def _packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
