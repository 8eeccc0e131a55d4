"""Splits sums into pairs, and leaves broadcasting to the arithmetic itself."""

from onnx import NodeProto

from toolchain.onnx_graph.rewrites.affine import ARITHMETIC
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of


def sum_in_pairs(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a Sum by Adds of two operands."""
    if node.op_type != "Sum" or len(node.input) < 2 or (len(node.input) > 2 and graph.is_rounded(node)):
        return None
    if len(node.input) == 2:
        return [instead_of(node, "Add", node.input)]
    rest = graph.step(node, "part", "Sum", node.input[:-1])
    return [rest, instead_of(node, "Add", [rest.output[0], node.input[-1]])]


def drop_expand(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Drops an Expand before arithmetic that would broadcast by itself.

    PyTorch writes one for `expand_as`, as in every L2 normalisation and many a squeeze-and-excite block.
    """
    if node.op_type not in ARITHMETIC:
        return None
    for position, name in enumerate(node.input):
        expand = graph.writer(name, "Expand")
        other = node.input[1 - position]
        if expand is not None and (shape := graph.sizes(other)) and shape == graph.sizes(node.output[0]):
            return [instead_of(node, node.op_type, [expand.input[0] if each == name else each for each in node.input])]
    return None
