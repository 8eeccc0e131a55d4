"""Rewrites convolutions with long strides, such as a transformer's patch embedding.

NPUs stop at a stride of 7, and rknn-toolkit2 crashes when it must split a quantized one itself.
"""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto, helper, numpy_helper

from toolchain.graphs.index import Index, attribute, prune, replace_all

LONGEST = 7


def shorten_strides(graph: GraphProto) -> None:
    index = Index(graph)
    replace_all(graph.node, [made for node in graph.node for made in _shortened(node, graph, index)])
    prune(graph)


def _shortened(node: NodeProto, graph: GraphProto, index: Index) -> Iterator[NodeProto]:
    """Blocks of pixels move into channels, which divides the kernel and the stride by the block's side."""
    strides = attribute(node, "strides", [1]) if node.op_type == "Conv" else [1]
    weights = index.constant(node.input[1]) if len(strides) == 2 and max(strides) > LONGEST else None
    if weights is not None and is_plain(node):
        outputs, channels, height, width = weights.shape
        sizes = {"kernel_shape": [height, width], "strides": strides, "pads": attribute(node, "pads", [0] * 4)}
        lengths = [*(size for each in sizes.values() for size in each), *index.shape(node.input[0])[2:]]
        fitting = (
            side for side in range(2, LONGEST + 1) if all(size is not None and size % side == 0 for size in lengths)
        )
        if side := next((side for side in fitting if max(strides) <= side * LONGEST), None):
            blocks = f"{node.output[0]}/blocks"
            yield helper.make_node("SpaceToDepth", node.input[:1], [blocks], blocks, blocksize=side)
            moved = weights.reshape(outputs, channels, height // side, side, width // side, side).transpose(
                0, 3, 5, 1, 2, 4
            )
            graph.initializer.append(
                numpy_helper.from_array(moved.reshape(outputs, -1, *moved.shape[4:]), f"{blocks}/weights")
            )
            node.input[0], node.input[1] = blocks, f"{blocks}/weights"
            replace_all(
                node.attribute,
                [helper.make_attribute(name, [size // side for size in each]) for name, each in sizes.items()],
            )
    yield node


def is_plain(conv: NodeProto) -> bool:
    """One group, no dilation, and explicit padding."""
    unusual = (
        attribute(conv, "group", 1),
        max(attribute(conv, "dilations", [1])),
        attribute(conv, "auto_pad", b"NOTSET"),
    )
    return unusual in ((1, 1, b"NOTSET"), (1, 1, b"VALID"))
