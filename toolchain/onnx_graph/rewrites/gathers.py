"""Rewrites a Gather that moves nothing as a Reshape, since some chips cannot gather."""

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of


def gather_as_reshape(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Replaces a Gather of a whole axis in its own order, as TensorFlow writes to cut a signal into one frame."""
    if node.op_type != "Gather":
        return None
    places = graph.constant(node.input[1])
    before = graph.sizes(node.input[0])
    after = graph.sizes(node.output[0])
    if places is None or places.size == 1 or not before or not after:
        return None
    if not np.array_equal(places.ravel(), np.arange(before[attribute(node, "axis", 0)])):
        return None
    reshape = graph.private_writer(node.input[0], "Reshape")
    source = node.input[0] if reshape is None else reshape.input[0]
    return [instead_of(node, "Reshape", [source, graph.store(f"{node.name}/shape", after)])]
