"""Where a graph is rounded: which tensors lie on a grid, and whose grid each has."""

from collections.abc import Set

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.selection import activations_read, is_fused, keeps_range
from toolchain.records.codec import Record
from toolchain.records.scheme import QuantScheme


class Rounding(Record, kw_only=True):
    """How one tensor is rounded."""

    owner: str  # the tensor whose grid it has, which is often itself
    on_reading: bool = False  # it comes from an input or a float node, and only integer nodes get it rounded


def roundings(graph: GraphProto, index: Index, scheme: QuantScheme, integer_nodes: Set[str]) -> dict[str, Rounding]:
    """Lists the tensors that are rounded, in the graph's order."""
    found: dict[str, Rounding] = {}
    nodes = [node for node in graph.node if node.name in integer_nodes]
    for node in nodes:
        read = activations_read(node, index)
        for name in read:
            if name not in found and not is_fused(name, index, scheme, integer_nodes):
                found[name] = Rounding(owner=name, on_reading=True)
        inherited = found.get(read[0]) if keeps_range(node, scheme.shared_scale_ops) else None
        for name in node.output:
            if index.is_float(name) and not is_fused(name, index, scheme, integer_nodes):
                found[name] = Rounding(owner=inherited.owner if inherited else name)
    for node in nodes:
        if node.op_type in scheme.joined_scale_ops:
            found = _joined(node, index, found)
    return found


def _joined(node: NodeProto, index: Index, found: dict[str, Rounding]) -> dict[str, Rounding]:
    """Gives one grid to a node's output and to all that shares a grid with one of its inputs."""
    owners = {found[name].owner for name in activations_read(node, index) if name in found}
    owner = found[node.output[0]].owner
    return {
        name: Rounding(owner=owner, on_reading=each.on_reading) if each.owner in owners else each
        for name, each in found.items()
    }
