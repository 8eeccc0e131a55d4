"""Rewrites the mean of each channel of an image as a GlobalAveragePool."""

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.layout import TO_NHWC
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of, operand


def global_mean(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a mean or a pool over a whole image by a GlobalAveragePool."""
    shape = graph.sizes(node.input[0]) if node.op_type in ("AveragePool", "ReduceMean") else []
    if len(shape) != 4 or not graph.is_float(node.input[0]):
        return None
    x = node.input[0]
    pixels = [2, 3]
    back = graph.writer(node.input[0], "Transpose")
    if back is not None and attribute(back, "perm") == TO_NHWC and not attribute(node, "keepdims", 1):
        x = back.input[0]
        pixels = [1, 2]
    if node.op_type == "AveragePool":
        whole = attribute(node, "kernel_shape") == shape[2:] and not any(attribute(node, "pads", [1]))
    else:
        axes = graph.constant(node.input[1]) if operand(node, 1) else attribute(node, "axes")
        whole = axes is not None and sorted(axis % 4 for axis in axes) == pixels
    if whole and attribute(node, "keepdims", 1):
        return [instead_of(node, "GlobalAveragePool", [x])]
    if not whole or graph.is_rounded(node):
        return None
    pool = graph.step(node, "pooled", "GlobalAveragePool", [x])
    return [pool, instead_of(node, "Flatten", pool.output)]
