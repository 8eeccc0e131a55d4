"""Finds attention blocks, which a compiler may fuse into one layer that has no integer form."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.selection import WEIGHTED, activations_read

REACH = 8  # reshapes, scales and masks between two products


def attention_nodes(graph: GraphProto) -> frozenset[str]:
    """Names the two products around each softmax, and the layers that make their queries, keys and values."""
    index = Index(graph)
    found = set()
    for softmax in graph.node:
        if softmax.op_type != "Softmax":
            continue
        before = [node for node in _makers(softmax, index, REACH) if _is_product(node, index)]
        after = [node for node in index.consumers[softmax.output[0]] if _is_product(node, index)]
        if not before or not after:
            continue
        for product in before + after:
            found.add(product.name)
            found.update(maker.name for maker in _makers(product, index, REACH))
    return frozenset(found)


def _is_product(node: NodeProto, index: Index) -> bool:
    return node.op_type == "MatMul" and len(activations_read(node, index)) == 2


def _makers(node: NodeProto, index: Index, reach: int) -> Iterator[NodeProto]:
    """Finds the nearest multiplying nodes upstream, past at most `reach` other nodes."""
    for name in activations_read(node, index):
        source = index.producer.get(name)
        if source is not None and source.op_type in WEIGHTED:
            yield source
        elif source is not None and reach:
            yield from _makers(source, index, reach - 1)
