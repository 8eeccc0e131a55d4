"""Makes a narrow depthwise or grouped convolution dense.

A chip may pad a depthwise layer to more channels than a dense one, and run each group of a grouped one as a layer of
its own. The added weights are zeros, so the others round as they did.
"""

from collections.abc import Iterator

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.speedups.convolution import Convolution, is_convolution
from toolchain.onnx_graph.speedups.draft import Change, Draft

MOST_GROUPS = 32  # the multiply-adds grow by this factor


def ungroup(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes a dense convolution in place of this grouped one."""
    if is_convolution(node, graph) and 1 < attribute(node, "group", 1) <= MOST_GROUPS:
        change = Change(f"make {node.name} dense", graph)
        layer = Convolution.from_node(node, graph).dense()
        layer.add_to(change, node.input[0], node.output[0], instead_of=node)
        yield change
