"""Respells what LiteRT's built-in kernels or tf2onnx cannot read in MediaPipe's TFLite files."""

import struct

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.errors import BuildError
from toolchain.sources.workers.litert import plain_interpreter
from toolchain.sources.workers.tflite_editing import (
    BUILTIN,
    add_buffer,
    add_tensor,
    builtin_of,
    name_of,
    new_operator,
    operator_code,
    pack,
)

TRANSPOSED_WITH_BIAS = b"Convolution2DTransposeBias"
SAME = 1  # in that operator's options, which are a C struct of its padding and two strides


def repaired(content: bytes) -> bytes:
    """Returns the file with dense weights and built-in operators alone. Most files come back as they are."""
    model = schema.ModelT.InitFromPackedBuf(content)
    codes = model.operatorCodes or []
    custom = {index for index, code in enumerate(codes) if code.customCode == TRANSPOSED_WITH_BIAS}
    is_sparse = any(code.builtinCode == BUILTIN.DENSIFY for code in codes)
    if not custom and not is_sparse:
        return content

    for graph in model.subgraphs:
        operators = []
        for operator in graph.operators:
            if operator.opcodeIndex in custom:
                operators += _convolution_and_bias(operator, graph, model)
            else:
                operators.append(operator)
        graph.operators = operators
    for index in custom:  # Nothing uses these any more, but tf2onnx reads every code.
        model.operatorCodes[index] = operator_code(BUILTIN.TRANSPOSE_CONV)
    if is_sparse:
        _store_dense(model)
    return pack(model)


def _convolution_and_bias(
    custom: schema.OperatorT, graph: schema.SubGraphT, model: schema.ModelT
) -> list[schema.OperatorT]:
    """Returns a transposed convolution and an addition of its bias, which together do what the custom operator does."""
    image, weights, bias = custom.inputs
    result = graph.tensors[custom.outputs[0]]
    name = name_of(result)
    padding, stride_across, stride_down = struct.unpack_from("<3i", bytes(custom.customOptions))
    height, width = graph.tensors[image].shape[1:3]
    if padding == SAME and list(result.shape[1:3]) != [height * stride_down, width * stride_across]:
        kernel = list(graph.tensors[weights].shape[1:3])
        raise BuildError(
            f"The custom operator that writes {name!r} pads its kernel of {kernel} as no built-in one does.",
            "Name the model that it was converted from.",
        )

    shape_buffer = add_buffer(model, np.array(result.shape, "<i4"))
    shape = add_tensor(graph, name=f"{name}/shape", kind=schema.TensorType.INT32, shape=[4], buffer=shape_buffer)
    product = add_tensor(graph, name=f"{name}/product", kind=result.type, shape=result.shape)
    options = schema.TransposeConvOptionsT()
    options.padding = schema.Padding.SAME if padding == SAME else schema.Padding.VALID
    options.strideW = stride_across
    options.strideH = stride_down
    return [
        new_operator(model, BUILTIN.TRANSPOSE_CONV, inputs=[shape, weights, image], outputs=[product], options=options),
        new_operator(model, BUILTIN.ADD, inputs=[product, bias], outputs=custom.outputs, options=schema.AddOptionsT()),
    ]


def _store_dense(model: schema.ModelT) -> None:
    """Replaces sparse weights by what LiteRT unpacks them to."""
    interpreter = plain_interpreter(pack(model), keep_tensors=True)
    interpreter.allocate_tensors()
    interpreter.invoke()
    graph = model.subgraphs[0]
    kept = []
    for operator in graph.operators:
        if builtin_of(operator, model) != BUILTIN.DENSIFY:
            kept.append(operator)
            continue
        sparse = graph.tensors[operator.inputs[0]]
        dense = graph.tensors[operator.outputs[0]]
        dense.buffer = add_buffer(model, interpreter.get_tensor(operator.outputs[0]))
        sparse.buffer = dense.buffer
        sparse.sparsity = None
    graph.operators = kept
