"""Makes a float model of a dynamic-range TFLite file, which stores its weights as int8 and computes in float.

LiteRT runs such a layer by rounding its input to a range that it measures at each call. No accelerator does that, and
it only adds noise, so the model that is imported has the same weights and does no rounding.
"""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.board.arrays import Array
from toolchain.sources.workers.tflite_editing import BUILTIN, add_buffer, builtin_of, inputs_of, outputs_of, pack

FLOAT32 = schema.TensorType.FLOAT32
BYTES = (schema.TensorType.INT8, schema.TensorType.UINT8)


def with_float_weights(content: bytes) -> bytes:
    """Returns the file with float weights in every layer that computes in float. Others come back as they are."""
    model = schema.ModelT.InitFromPackedBuf(content)
    changes = 0
    for graph in model.subgraphs:
        changes += _skip_dequantizing_of_lookups(graph, model)
        for operator in graph.operators or ():
            changes += _dequantize_weights(operator, graph, model)
    return pack(model) if changes else content


def _skip_dequantizing_of_lookups(graph: schema.SubGraphT, model: schema.ModelT) -> int:
    """Makes each GATHER from a table of bytes give floats itself, in place of the DEQUANTIZE after it.

    Returns how many there were.
    """
    operators = list(graph.operators or ())
    count = 0
    for lookup in operators:
        if builtin_of(lookup, model) != BUILTIN.GATHER or not _is_quantized_constant(lookup.inputs[0], graph, model):
            continue
        rows = lookup.outputs[0]
        readers = [operator for operator in operators if rows in inputs_of(operator)]
        if len(readers) == 1 and builtin_of(readers[0], model) == BUILTIN.DEQUANTIZE and rows not in graph.outputs:
            lookup.outputs = readers[0].outputs
            graph.operators.remove(readers[0])
            count += 1
    return count


def _dequantize_weights(operator: schema.OperatorT, graph: schema.SubGraphT, model: schema.ModelT) -> int:
    """Gives an operator that computes in float a float copy of each quantized constant, and returns how many it had."""
    gives_floats = any(graph.tensors[index].type == FLOAT32 for index in outputs_of(operator))
    if not gives_floats or builtin_of(operator, model) == BUILTIN.DEQUANTIZE:
        return 0
    inputs = inputs_of(operator)
    positions = [position for position, index in enumerate(inputs) if _is_quantized_constant(index, graph, model)]
    for position in positions:
        quantized = graph.tensors[inputs[position]]
        floats = copy.copy(quantized)  # Another operator may still want the integers.
        floats.name = quantized.name + f"/float{len(graph.tensors)}".encode()
        floats.type = FLOAT32
        floats.quantization = None
        floats.buffer = add_buffer(model, _real_values(quantized, model))
        graph.tensors.append(floats)
        inputs[position] = len(graph.tensors) - 1
    operator.inputs = inputs
    if positions and hasattr(operator.builtinOptions, "asymmetricQuantizeInputs"):
        operator.builtinOptions.asymmetricQuantizeInputs = False
    return len(positions)


def _is_quantized_constant(index: int, graph: schema.SubGraphT, model: schema.ModelT) -> bool:
    if index < 0:  # An optional input is left out.
        return False
    tensor = graph.tensors[index]
    has_scale = tensor.quantization is not None and tensor.quantization.scale is not None
    return tensor.type in BYTES and has_scale and model.buffers[tensor.buffer].data is not None


def _real_values(tensor: schema.TensorT, model: schema.ModelT) -> Array:
    """Dequantizes a constant that has one scale, or one for each channel."""
    grid = tensor.quantization
    shape = [] if tensor.shape is None else list(tensor.shape)
    per_channel = [1] * len(shape)
    if len(grid.scale) > 1:
        per_channel[grid.quantizedDimension] = -1
    scale = np.reshape(grid.scale, per_channel).astype(np.float32)
    zero_point = np.reshape(0 if grid.zeroPoint is None else grid.zeroPoint, per_channel).astype(np.float32)
    # TensorFlow 1 labelled its signed weights as uint8, with a zero point of 0.
    is_signed = tensor.type == schema.TensorType.INT8 or not zero_point.any()
    integers = np.asarray(model.buffers[tensor.buffer].data, np.uint8).view(np.int8 if is_signed else np.uint8)
    return np.asarray((integers.reshape(shape) - zero_point) * scale, np.float32)
