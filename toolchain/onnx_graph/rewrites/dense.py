"""Rewrites each dense layer as one form of Gemm: a matrix times weights of outputs x inputs, plus a bias vector."""

import math

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of, instead_of, operand

USUAL = {"alpha": 1, "beta": 1, "transA": 0, "transB": 1}


def float_dense(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Rewrites a MatMul or a Gemm with constant float weights as the usual Gemm."""
    if node.op_type not in ("Gemm", "MatMul") or not graph.is_float(node.input[1]):
        return None
    x = node.input[0]
    before = graph.sizes(x)
    after = graph.sizes(node.output[0])
    given = USUAL | {"transB": 0} | attributes_of(node)
    if node.input[1] not in graph.constants or len(graph.sizes(node.input[1])) != 2 or not before or not after:
        return None
    if given == USUAL and operand(node, 2) in graph.constants and graph.sizes(node.input[2]) == after[1:]:
        return None
    weights = graph.constant(node.input[1])
    bias = graph.constant(node.input[2]) if operand(node, 2) else np.zeros(1)
    if weights is None or bias is None:
        return None
    if graph.is_rounded(node) and (len(before) != 2 or given["transA"]):
        return None

    made = []
    if given["transA"]:
        made.append(graph.step(node, "rows", "Transpose", [x], perm=[1, 0]))
    elif len(before) != 2:
        rows = graph.store(f"{node.name}/rows/shape", [-1, before[-1]])
        made.append(graph.step(node, "rows", "Reshape", [x, rows]))

    if not given["transB"]:
        weights = weights.T
    bias = bias * given["beta"]
    bias_varies_by_row = bias.ndim == 2 and len(bias) > 1  # such a bias gets an Add of its own
    bias_vector = np.broadcast_to(0.0 if bias_varies_by_row else bias.ravel(), after[-1:])
    inputs = [
        made[0].output[0] if made else x,
        graph.store(f"{node.name}/weights", weights * given["alpha"]),
        graph.store(f"{node.name}/bias", bias_vector),
    ]
    if len(after) == 2 and not bias_varies_by_row:
        return [*made, instead_of(node, "Gemm", inputs, transB=1)]
    gemm = graph.step(node, "result", "Gemm", inputs, transB=1)
    if bias_varies_by_row:
        op = "Add"
        constant = bias
    else:
        op = "Reshape"
        constant = np.array(after)
    last = instead_of(node, op, [gemm.output[0], graph.store(f"{gemm.name}/operand", constant)])
    gemm.name, last.name = last.name, gemm.name  # the layer keeps the original's name
    return [*made, gemm, last]


def quantized_dense(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Rewrites a dense layer with quantized weights as the usual Gemm.

    TFLite's FULLY_CONNECTED arrives as a MatMul and an Add, with no rounding between them.
    """
    layer = node
    bias = operand(node, 2)
    if node.op_type == "Add":
        for product, other in (node.input, reversed(node.input)):
            found = graph.private_writer(product, "MatMul", "Gemm")
            is_constant = other in graph.constants or _dequantized_constant(other, graph) is not None
            if found is not None and not operand(found, 2) and is_constant:
                layer = found
                bias = other
    if layer.op_type not in ("MatMul", "Gemm"):
        return None
    given = USUAL | {"transB": 0} | attributes_of(layer)
    after = graph.sizes(node.output[0])
    transpose = graph.writer(layer.input[1], "Transpose")
    weights = _dequantized_constant(layer.input[1] if transpose is None else transpose.input[0], graph)
    if weights is None or given | {"transB": 1} != USUAL or after != graph.sizes(layer.output[0]):
        return None
    if any(len(graph.sizes(name)) != 2 for name in layer.input[:2]):
        return None
    if transpose and attribute(transpose, "perm") == [0, 1]:
        return None
    quantized_bias = _dequantized_constant(bias, graph)
    float_bias = graph.constant(bias)
    if bias and quantized_bias is None and float_bias is None:
        return None
    if bias and graph.sizes(bias) not in (after[1:], [1, after[1]]):
        return None
    if layer is node and given == USUAL and transpose is None and len(graph.sizes(bias)) < 2:
        return None  # it is the usual Gemm already

    has_inputs_first = bool(given["transB"]) == (transpose is not None)
    made = [_rearranged(weights, layer, "weights", graph, flipped=has_inputs_first)]
    if quantized_bias is not None:
        made.append(_rearranged(quantized_bias, layer, "bias", graph, flat=True))
    inputs = [layer.input[0], *(each.output[0] for each in made)]
    if float_bias is not None:
        inputs.append(graph.store(f"{layer.name}/bias", float_bias.ravel()))
    gemm = instead_of(node, "Gemm", inputs, transB=1)
    gemm.name = layer.name
    return [*made, gemm]


def _dequantized_constant(name: str, graph: Editor) -> NodeProto | None:
    """Returns the node that writes this tensor, if it dequantizes a constant."""
    node = graph.writer(name, "DequantizeLinear")
    return node if node is not None and all(each in graph.constants for each in node.input if each) else None


def _rearranged(
    stored: NodeProto, layer: NodeProto, role: str, graph: Editor, *, flipped: bool = False, flat: bool = False
) -> NodeProto:
    """Makes a copy of a DequantizeLinear, with its integers transposed if `flipped`, or as a vector if `flat`."""
    integers = graph.constant(stored.input[0])
    assert integers is not None
    if flat:
        integers = integers.ravel()
        axis = 0
    elif flipped:
        integers = integers.T
        axis = (attribute(stored, "axis", 1) + 1) % 2
    else:
        axis = attribute(stored, "axis", 1) % 2
    values = graph.store(f"{layer.name}/{role}/int", integers)
    per_channel = math.prod(graph.sizes(stored.input[1])) > 1
    return graph.step(layer, role, "DequantizeLinear", [values, *stored.input[1:]], axis=axis if per_channel else None)
