"""Removes the two reshapes that raising an old opset leaves around a Softmax over the last axis."""

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, merged


def unflatten_softmax(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a Softmax between two reshapes by one over the last axis, where that is the same."""
    softmax = graph.private_writer(node.input[0], "Softmax", "LogSoftmax") if node.op_type == "Reshape" else None
    flatten = graph.writer(softmax.input[0], "Flatten", "Reshape") if softmax is not None else None
    if softmax is None or flatten is None:
        return None
    shape = graph.sizes(flatten.input[0])
    rows = graph.sizes(softmax.input[0])
    if not shape or shape != graph.sizes(node.output[0]) or rows[-1:] != shape[-1:]:
        return None
    last = attribute(softmax, "axis", -1) in (-1, len(rows) - 1)
    return [merged(softmax, node, flatten.input[:1], axis=-1)] if last else None
