"""Cancels two transposes if all between them works in either order of axes, as is common after tf2onnx."""

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.affine import ARITHMETIC
from toolchain.onnx_graph.rewrites.editor import Editor, merged, operand

BY_VALUE = ("Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Neg", "Abs", "Erf", "Softplus")
BROADCASTING = (*ARITHMETIC, "PRelu", "Max", "Min")


def cancel_transposes(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Removes a Transpose and its opposite, and has the nodes between them work in the other order of axes."""
    order = attribute(node, "perm") if node.op_type == "Transpose" else None
    between: dict[str, NodeProto] = {}
    moved: dict[str, str] = {}  # a tensor, and the one that holds it in the new order
    if not order:
        return None
    if not _trace(node.input[0], order=order, graph=graph, between=between, moved=moved) or not between:
        return None
    inside = {*between, *node.output}
    for name in between:
        is_read_outside = any(reader.output[0] not in inside for reader in graph.consumers[name])
        if is_read_outside or name in graph.outputs:
            return None

    made = []
    for name, each in between.items():
        inputs = [moved.get(read, read) for read in each.input]
        changes = {}
        for position, read in enumerate(each.input):
            values = graph.constant(read)
            if values is not None and values.size > 1 and each.op_type == "Pad":
                inputs[position] = graph.store(read, values.reshape(2, -1)[:, order].ravel())
            elif values is not None and (values.size > 1 or each.op_type == "Concat"):
                inputs[position] = graph.store(read, np.array(values, ndmin=len(order)).transpose(order))
        if each.op_type == "Concat":
            changes["axis"] = order.index(attribute(each, "axis") % len(order))
        made.append(merged(each, node, inputs, **changes))
        if name != node.input[0]:
            moved[name] = graph.fresh(f"{name}/transposed")
            made[-1].output[0] = moved[name]
    return made


def skip_transposes(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Makes a node read past two transposes that follow each other directly, and cancel."""
    for name in node.input:
        second = graph.writer(name, "Transpose")
        first = graph.writer(second.input[0], "Transpose") if second is not None else None
        if first and second and attribute(first, "perm") == np.argsort(attribute(second, "perm", [])).tolist():
            return [merged(node, node, [first.input[0] if each == name else each for each in node.input])]
    return None


def _trace(name: str, order: list[int], graph: Editor, between: dict[str, NodeProto], moved: dict[str, str]) -> bool:
    """Says whether every path back from a tensor reaches the opposite transpose, and gathers the nodes on the way."""
    if not name or name in graph.constants or name in between:
        return True
    if (back := graph.writer(name, "Transpose")) is not None:
        moved[name] = back.input[0]
        return bool(attribute(back, "perm") == np.argsort(order).tolist())
    node = graph.writer(name, *BY_VALUE, *BROADCASTING, "Concat", "Pad")
    if node is None or (node.op_type == "Pad" and operand(node, 3)):
        return False
    if not all(_trace(each, order=order, graph=graph, between=between, moved=moved) for each in node.input):
        return False
    between[name] = node
    return True
