"""Edits the converted file, to do what TensorFlow's converter cannot be told to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from toolchain.board.arrays import Array
from toolchain.targets.tflite.requests import LARGEST_WEIGHT

QUANTIZE = schema.BuiltinOperator.QUANTIZE
BATCH_MATMUL = schema.BuiltinOperator.BATCH_MATMUL
TRANSPOSE_CONV = schema.BuiltinOperator.TRANSPOSE_CONV


@dataclass(frozen=True, kw_only=True)
class TransposedGrid:
    """Our scales for a transposed convolution, for which the converter accepts none by channel."""

    peaks: Array  # each output channel's largest weight, by which the layer is found again
    scales: Array

    def is_for(self, chosen: Array) -> bool:
        """Says whether the converter would choose these scales for this layer."""
        live = self.peaks > 0
        if len(chosen) != len(live):
            return False
        return np.allclose(chosen[live] * LARGEST_WEIGHT, self.peaks[live], rtol=1e-4, atol=0)


def finished(content: bytes, inputs: Sequence[str], outputs: Sequence[str], grids: Sequence[TransposedGrid]) -> bytes:
    """Returns the file with these names for its ends, with products that XNNPACK gets right, and with our scales."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    _name_ends(model, inputs, outputs)
    _centre_products(model)
    _restore_grids(model, grids)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _name_ends(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Names the inputs and outputs, of which the converter keeps only the order.

    Where two are one tensor, the second gets a copy.
    """
    graph = model.subgraphs[0]
    ends = list(graph.inputs)
    for index in graph.outputs:
        if index in ends:
            copying = _requantize(model, index, graph.tensors[index].quantization)
            graph.operators.append(copying)
            ends.append(copying.outputs[0])
        else:
            ends.append(index)
    graph.outputs = ends[len(inputs) :]
    for index, name in zip(ends, (*inputs, *outputs), strict=True):
        graph.tensors[index].name = name.encode()


def _centre_products(model: Any) -> None:
    """Requantizes the right side of each BATCH_MATMUL to a zero point of 0.

    XNNPACK, which LiteRT uses by default, takes it for 0. The converter gives it any, and merges a second rounding into
    the first. So the second is added here.
    """
    graph = model.subgraphs[0]
    operators = []
    for op in graph.operators:
        if model.operatorCodes[op.opcodeIndex].builtinCode == BATCH_MATMUL:
            left, right = op.inputs
            if centred := _centred(graph.tensors[right].quantization):
                requantize = _requantize(model, right, centred)
                operators.append(requantize)
                op.inputs = [left, requantize.outputs[0]]
        operators.append(op)
    graph.operators = operators


def _centred(grid: Any) -> Any:
    """Returns a grid with a zero point of 0 that covers this one, or None if it has no other zero point."""
    if grid is None or grid.zeroPoint is None or grid.zeroPoint[0] == 0:
        return None
    zero_point = int(grid.zeroPoint[0])
    widening = max((128 + zero_point) / 128, (127 - zero_point) / 127)
    return schema.QuantizationParametersT(scale=[grid.scale[0] * widening], zeroPoint=[0])


def _restore_grids(model: Any, grids: Sequence[TransposedGrid]) -> None:
    """Moves transposed convolutions back to our scales. The converter's are finer, so that gives our very integers."""
    graph = model.subgraphs[0]
    factors: dict[int, Array] = {}  # by tensor, since layers may share one
    for op in graph.operators:
        if model.operatorCodes[op.opcodeIndex].builtinCode != TRANSPOSE_CONV:
            continue
        _, kernel, _, *bias = op.inputs
        chosen = np.array(graph.tensors[kernel].quantization.scale)
        if grid := next((each for each in grids if each.is_for(chosen)), None):
            factor = np.where(grid.peaks > 0, grid.scales / chosen, 1)
            factors |= {index: factor for index in (kernel, *bias) if index >= 0}
    stored = [each.data for each in model.buffers]
    for index, factor in factors.items():
        tensor = graph.tensors[index]
        dtype = np.int8 if tensor.type == schema.TensorType.INT8 else np.int32
        integers = np.frombuffer(bytes(stored[tensor.buffer]), dtype).reshape(len(factor), -1)
        coarser = np.rint(integers / factor[:, None]).astype(dtype)
        model.buffers[tensor.buffer].data = coarser.ravel().view(np.uint8)
        tensor.quantization.scale = (tensor.quantization.scale * factor).astype(np.float32)


def _requantize(model: Any, index: int, grid: Any) -> Any:
    """Makes an operator that gives a new tensor, with this one's values on that grid."""
    tensors = model.subgraphs[0].tensors
    codes = [each.builtinCode for each in model.operatorCodes]
    if QUANTIZE not in codes:
        model.operatorCodes.append(schema.OperatorCodeT(QUANTIZE, builtinCode=QUANTIZE))
        codes.append(QUANTIZE)
    old = tensors[index]
    tensors.append(schema.TensorT(old.shape, old.type, name=f"requantized_{len(tensors)}", quantization=grid))
    return schema.OperatorT(opcodeIndex=codes.index(QUANTIZE), inputs=[index], outputs=[len(tensors) - 1])
