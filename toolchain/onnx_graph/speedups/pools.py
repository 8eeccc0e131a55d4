"""Computes a large max pool from a smaller one of the same map, as in a pyramid: 9 x 9 is 5 x 5 of 5 x 5."""

from collections.abc import Iterator

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.speedups.draft import Change, Draft


def chain_pools(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes to compute this max pool from each smaller pool of the same map."""
    if node.op_type != "MaxPool" or (reach := _reach(node, graph)) is None:
        return
    for name, (rows, columns) in _pooled(node.input[0], graph):
        remaining = [reach[0] - rows, reach[1] - columns]
        if min(remaining) >= 0 and max(remaining) > 0:
            change = Change(f"compute {node.name} from a smaller pool", graph)
            kernel = [2 * each + 1 for each in remaining]
            change.redo(node, [name], node.output, kernel_shape=kernel, pads=remaining + remaining)
            yield change


def _pooled(name: str, graph: Draft) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yields each map that pools make of this one, with how far they reach in all."""
    for reader in graph.consumers[name]:
        if (reach := _reach(reader, graph)) is not None:
            yield reader.output[0], reach
            for further, (rows, columns) in _pooled(reader.output[0], graph):
                yield further, (reach[0] + rows, reach[1] + columns)


def _reach(node: NodeProto, graph: Draft) -> tuple[int, int] | None:
    """Returns the rows and columns that a max pool reads to each side, if it is centred on every pixel."""
    if node.op_type != "MaxPool" or node.domain or len(node.output) > 1 or not graph.is_map(node.input[0]):
        return None
    if {*attribute(node, "strides", [1]), *attribute(node, "dilations", [1])} != {1}:
        return None
    top, left, bottom, right = attribute(node, "pads", [0, 0, 0, 0])
    is_centred = (top, left) == (bottom, right) and attribute(node, "kernel_shape") == [2 * top + 1, 2 * left + 1]
    return (top, left) if is_centred else None
