"""A matrix product whose right side is no dense layer's weights, as in attention.

XNNPACK, which LiteRT uses by default, takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is.
TensorFlow's converter gives it any. So that side is rounded again, to a symmetric range.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto
from tensorflow.lite.python import schema_py_generated as schema

from toolchain.targets.edgetpu.conversion.axes import natural
from toolchain.targets.edgetpu.conversion.translation import Laid, Translation, laid_constant

QUANTIZE, BATCH_MATMUL = schema.BuiltinOperator.QUANTIZE, schema.BuiltinOperator.BATCH_MATMUL


def product(work: Translation, node: NodeProto) -> Laid:
    """Symmetry costs a softmax half its steps. A x B is the transpose of B' x A', so the cheaper side goes right."""
    rank = len(work.shape(node.output[0]))
    order, (left, right) = natural(rank), node.input
    if right in work.values and _cost_of_symmetry(work, left) < _cost_of_symmetry(work, right):
        order, left, right = (*order[:-2], rank - 1, rank - 2), right, left

    def laid(name: str) -> Any:
        if name not in work.values:
            return laid_constant(work.index.constant(name), order)
        shape = work.values[name].shape
        return work.values[name].reshaped([1] * (rank - len(shape)) + shape).arranged(order).tensor

    return Laid(tf.matmul(laid(left), laid(right)), order)


def centre_right_sides(model: Any) -> None:
    """In the converted file's object tree, since the converter merges two roundings that follow each other."""
    graph, operators = model.subgraphs[0], []
    for op in graph.operators:
        is_product = model.operatorCodes[op.opcodeIndex].builtinCode == BATCH_MATMUL
        grid = graph.tensors[op.inputs[1]].quantization if is_product else None
        if grid and grid.zeroPoint is not None and any(grid.zeroPoint):
            old, zero_point = graph.tensors[op.inputs[1]], int(grid.zeroPoint[0])
            scale = grid.scale[0] * max((128 + zero_point) / 128, (127 - zero_point) / 127)
            centred = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
            graph.tensors.append(schema.TensorT(old.shape, old.type, name=old.name + b"/centred", quantization=centred))
            operators.append(schema.OperatorT(_quantize_code(model), [op.inputs[1]], [len(graph.tensors) - 1]))
            op.inputs = [op.inputs[0], len(graph.tensors) - 1]
        operators.append(op)
    graph.operators = operators


def _quantize_code(model: Any) -> int:
    if QUANTIZE not in (each.builtinCode for each in model.operatorCodes):
        model.operatorCodes.append(schema.OperatorCodeT(QUANTIZE, builtinCode=QUANTIZE))
    return [each.builtinCode for each in model.operatorCodes].index(QUANTIZE)


def _cost_of_symmetry(work: Translation, name: str) -> float:
    """Half the factor by which its steps would grow."""
    span = work.ranges.get(name)
    return float(np.abs(span).max() / np.ptp(span)) if span else 1.0
