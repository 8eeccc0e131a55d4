"""The mean of each channel of an image is a GlobalAveragePool."""

from onnx import NodeProto

from toolchain.graphs.index import attribute
from toolchain.graphs.rewrites.editor import Editor, instead_of, operand


def global_mean(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    shape = graph.sizes(node.input[0]) if node.op_type in ("AveragePool", "ReduceMean") else []
    if len(shape) != 4 or not graph.is_float(node.input[0]):
        return None
    if node.op_type == "AveragePool":
        whole = attribute(node, "kernel_shape") == shape[2:] and not any(attribute(node, "pads", [1]))
    else:
        axes = graph.constant(node.input[1]) if operand(node, 1) else attribute(node, "axes")
        whole = axes is not None and sorted(axis % 4 for axis in axes) == [2, 3]
    if whole and attribute(node, "keepdims", 1):
        return [instead_of(node, "GlobalAveragePool", node.input[:1])]
    if not whole or graph.is_rounded(node):
        return None
    pool = graph.step(node, "pooled", "GlobalAveragePool", node.input[:1])
    return [pool, instead_of(node, "Flatten", pool.output)]
