"""Rewrites convolutions with long strides, such as a transformer's patch embedding.

NPUs stop at a stride of 7, and rknn-toolkit2 crashes when it must split a quantized one itself.
"""

from onnx import NodeProto

from toolchain.graphs.index import attribute
from toolchain.graphs.rewrites.editor import Editor, merged

LONGEST = 7
WINDOW = ("kernel_shape", "strides", "pads")


def shorten_stride(node: NodeProto, graph: Editor) -> list[NodeProto] | None:
    """Blocks of pixels move into channels, which divides the kernel and the stride by the block's side."""
    if not is_plain(node) or (longest := max(attribute(node, "strides"))) <= LONGEST:
        return None
    window, weights = {name: attribute(node, name) for name in WINDOW}, graph.constant(node.input[1])
    lengths = [*(size for each in window.values() for size in each), *graph.sizes(node.input[0])[2:]]
    fitting = (side for side in range(2, LONGEST + 1) if all(size % side == 0 for size in lengths))
    side = next((side for side in fitting if longest <= side * LONGEST), None)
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
    """A convolution over an image, with one group, no dilation, and its window stated."""
    stated = node.op_type == "Conv" and all(attribute(node, name) for name in WINDOW)
    return stated and attribute(node, "group", 1) == 1 and attribute(node, "dilations") == [1, 1]
