"""Rewrites a CastLike as a Cast, which compilers know."""

from onnx import NodeProto

from toolchain.onnx_graph.rewrites.editor import Editor, instead_of


def cast_like_as_cast(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a CastLike by a Cast, where the type is known."""
    if node.op_type != "CastLike":
        return None
    like = node.input[1]
    if like in graph.constants:
        kind = graph.constants[like].data_type
    elif like in graph.values:
        kind = graph.values[like].type.tensor_type.elem_type
    else:
        return None
    return [instead_of(node, "Cast", node.input[:1], to=kind)] if kind else None
