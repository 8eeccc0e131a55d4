"""Stores a QDQ graph's int8 values as uint8, so that onnxruntime computes it exactly on every CPU.

On x86 without VNNI, its kernels for uint8 times int8 add two products in 16 bits, which saturates with weights beyond
64. Its kernels for uint8 times uint8 do not. Adding 128 to the integers and to their zero point changes no real value.
"""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, prune, replace_all
from toolchain.onnx_graph.integers import readers_until_dequantized

HARMLESS_WEIGHT = 64


def prevent_saturation(graph: GraphProto) -> None:
    """Changes the graph's int8 to uint8, in place.

    A graph whose weights cannot saturate keeps int8, which has the faster kernels.
    """
    index = Index(graph)
    stored = [node for node in graph.node if _dequantizes_int8_constant(node, index)]
    if not any(_can_saturate(index.constants[node.input[0]]) for node in stored):
        return

    for node in stored:
        integers = numpy_helper.to_array(index.constants[node.input[0]])
        node.input[0] = _store_unsigned(graph, f"{node.output[0]}/uint8", integers)
        _shift_zero_point(graph, node, index)

    # onnxruntime has no integer kernel for int8 activations with uint8 weights, so the activations become uint8 too.
    for node in graph.node:
        if not _quantizes_to_int8(node, index):
            continue
        readers = readers_until_dequantized(node.output[0], index)
        if readers is None:
            continue
        for each in (node, *readers):
            if each.op_type in ("QuantizeLinear", "DequantizeLinear"):
                _shift_zero_point(graph, each, index)

    replace_all(graph.value_info, [each for each in graph.value_info if index.is_float(each.name)])
    prune(graph)


def _dequantizes_int8_constant(node: NodeProto, index: Index) -> bool:
    if node.op_type != "DequantizeLinear" or not _is_int8_constant(node.input[0], index):
        return False
    return all(name in index.constants for name in node.input if name)


def _quantizes_to_int8(node: NodeProto, index: Index) -> bool:
    return node.op_type == "QuantizeLinear" and len(node.input) > 2 and _is_int8_constant(node.input[2], index)


def _is_int8_constant(name: str, index: Index) -> bool:
    return name in index.constants and index.constants[name].data_type == TensorProto.INT8


def _can_saturate(weights: TensorProto) -> bool:
    magnitudes = np.abs(numpy_helper.to_array(weights).astype(np.int16))
    return magnitudes.ndim > 1 and bool(magnitudes.max(initial=0) > HARMLESS_WEIGHT)


def _shift_zero_point(graph: GraphProto, node: NodeProto, index: Index) -> None:
    """Gives a node a uint8 zero point. It gets a copy of its own, since others may share the old one."""
    zero_point = index.constant(node.input[2]) if len(node.input) > 2 else None
    if zero_point is None:
        zero_point = np.zeros([size or 1 for size in index.shape(node.input[1])], np.int8)
    shifted = _store_unsigned(graph, f"{node.output[0]}/uint8_zero_point", zero_point)
    replace_all(node.input, [*node.input[:2], shifted])


def _store_unsigned(graph: GraphProto, name: str, integers: Array) -> str:
    unsigned = np.asarray(integers.astype(np.int16) + 128, np.uint8)
    graph.initializer.append(numpy_helper.from_array(unsigned, name))
    return name
