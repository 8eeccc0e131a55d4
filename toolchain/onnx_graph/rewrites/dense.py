"""A dense layer is a Gemm of rows, with weights of outputs x inputs, a vector for a bias, and no other setting."""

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
    if weights is None or bias is None or (graph.is_rounded(node) and (len(before) != 2 or given["transA"])):
        return None

    made = []
    bias = bias * given["beta"]
    by_row = bias.ndim == 2 and len(bias) > 1
    if given["transA"]:
        made.append(graph.step(node, "rows", "Transpose", [x], perm=[1, 0]))
    elif len(before) != 2:
        rows = graph.store(f"{node.name}/rows/shape", [-1, before[-1]])
        made.append(graph.step(node, "rows", "Reshape", [x, rows]))
    inputs = [
        made[0].output[0] if made else x,
        graph.store(f"{node.name}/weights", (weights if given["transB"] else weights.T) * given["alpha"]),
        graph.store(f"{node.name}/bias", np.broadcast_to(0.0 if by_row else bias.ravel(), after[-1:])),
    ]
    if len(after) == 2 and not by_row:
        return [*made, instead_of(node, "Gemm", inputs, transB=1)]
    gemm = graph.step(node, "result", "Gemm", inputs, transB=1)
    op, constant = ("Add", bias) if by_row else ("Reshape", np.array(after))
    last = instead_of(node, op, [gemm.output[0], graph.store(f"{gemm.name}/operand", constant)])
    gemm.name, last.name = last.name, gemm.name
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
            if found is not None and not operand(found, 2) and (other in graph.constants or _stored(other, graph)):
                layer = found
                bias = other
    if layer.op_type not in ("MatMul", "Gemm"):
        return None
    given = USUAL | {"transB": 0} | attributes_of(layer)
    after = graph.sizes(node.output[0])
    flip = graph.writer(layer.input[1], "Transpose")
    weights = _stored(layer.input[1] if flip is None else flip.input[0], graph)
    if weights is None or given | {"transB": 1} != USUAL or after != graph.sizes(layer.output[0]):
        return None
    if {len(graph.sizes(name)) for name in layer.input[:2]} != {2} or (flip and attribute(flip, "perm") == [0, 1]):
        return None
    offsets = _stored(bias, graph)
    floats = graph.constant(bias)
    if bias and ((offsets is None and floats is None) or graph.sizes(bias) not in (after[1:], [1, after[1]])):
        return None
    if layer is node and given == USUAL and flip is None and len(graph.sizes(bias)) < 2:
        return None

    made = [_rearranged(weights, layer, "weights", graph, flipped=bool(given["transB"]) == (flip is not None))]
    if offsets is not None:
        made.append(_rearranged(offsets, layer, "bias", graph, flat=True))
    inputs = [layer.input[0], *(each.output[0] for each in made)]
    if floats is not None:
        inputs.append(graph.store(f"{layer.name}/bias", floats.ravel()))
    gemm = instead_of(node, "Gemm", inputs, transB=1)
    gemm.name = layer.name
    return [*made, gemm]


def _stored(name: str, graph: Editor) -> NodeProto | None:
    """Returns the node that writes this tensor, if it dequantizes a constant."""
    node = graph.writer(name, "DequantizeLinear")
    return node if node is not None and all(each in graph.constants for each in node.input if each) else None


def _rearranged(
    stored: NodeProto, layer: NodeProto, role: str, graph: Editor, *, flipped: bool = False, flat: bool = False
) -> NodeProto:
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
