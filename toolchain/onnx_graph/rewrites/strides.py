"""Rewrites convolutions whose strides are too long for a chip, such as a transformer's patch embedding."""

from functools import partial

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.index import attribute, with_shapes
from toolchain.onnx_graph.rewrites.editor import Editor, merged, rewritten

WINDOW = ("kernel_shape", "strides", "pads")


def with_short_strides(model: ModelProto, limit: int | None) -> ModelProto:
    """Returns the model with each stride above the limit shortened, where its convolution allows that."""
    convolutions = (node for node in model.graph.node if is_plain(node))
    if limit is None or all(max(attribute(node, "strides")) <= limit for node in convolutions):
        return model
    return with_shapes(rewritten(model, [partial(_shorten_stride, limit)]))


def _shorten_stride(limit: int, node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Moves blocks of pixels into channels, which divides the kernel and the stride by the block's side."""
    if not is_plain(node) or (longest := max(attribute(node, "strides"))) <= limit:
        return None
    window = {name: attribute(node, name) for name in WINDOW}
    weights = graph.constant(node.input[1])
    lengths = [size for sizes in window.values() for size in sizes]
    lengths += graph.sizes(node.input[0])[2:]
    common_divisors = (side for side in range(2, limit + 1) if all(size % side == 0 for size in lengths))
    side = next((side for side in common_divisors if longest <= side * limit), None)
    if weights is None or side is None:
        return None
    outputs, channels, height, width = weights.shape
    moved = weights.reshape(outputs, channels, height // side, side, width // side, side).transpose(0, 3, 5, 1, 2, 4)
    blocks = graph.step(node, "blocks", "SpaceToDepth", node.input[:1], blocksize=side)
    blocks.name = blocks.output[0]
    stored = graph.store(f"{blocks.name}/weights", moved.reshape(outputs, -1, *moved.shape[4:]))
    shorter = {name: [size // side for size in each] for name, each in window.items()}
    return [blocks, merged(node, node, [blocks.output[0], stored, *node.input[2:]], **shorter)]


def is_plain(node: NodeProto) -> bool:
    """Says whether a node is a convolution over an image, with one group, no dilation, and its window stated."""
    stated = node.op_type == "Conv" and all(attribute(node, name) for name in WINDOW)
    return stated and attribute(node, "group", 1) == 1 and attribute(node, "dilations") == [1, 1]
