"""Does SpaceToDepth by a convolution that only copies, since an NPU may leave the operator to its CPU."""

from collections.abc import Iterator

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute, names_of
from toolchain.onnx_graph.speedups.convolution import LONGEST_STRIDE, Convolution, copying
from toolchain.onnx_graph.speedups.draft import Change, Draft

WIDEST = 1024  # channels of the result, whose square is the number of weights


def convolve_blocks(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes a strided convolution in place of this SpaceToDepth."""
    if node.op_type != "SpaceToDepth" or not graph.is_map(node.input[0]):
        return
    side = attribute(node, "blocksize")
    channels = graph.channels(node.input[0])
    if side > LONGEST_STRIDE or channels * side * side > WIDEST:
        return
    change = Change(f"do {node.name} by a convolution", graph)
    change.sources[node.output[0]] = node.input[0]
    layer = Convolution(weights=copying(channels, side, side), strides=(side, side))
    made = layer.add_to(change, node.input[0], node.output[0])
    made.doc_string = "\n".join(names_of(node))
    yield change
