"""Tensors whose channels can be rescaled together, with the layers around them taking the factors back.

A group reaches through residual sums and squeeze-and-excite, since both are proportional to what they carry.
"""

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.gates import GATES
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.selection import activations_read, keeps_range

Group = tuple[str, ...]

PROPORTIONAL = ("Relu", "LeakyRelu", "PRelu", "MaxPool", "AveragePool")  # f(x / s) = f(x) / s
SPATIAL = ("GlobalAveragePool", "GlobalMaxPool", "Resize", "Identity")
RESHAPING = ("Flatten", "Squeeze", "Unsqueeze", "Reshape")


def groups_of(graph: GraphProto) -> list[Group]:
    index = Index(graph)
    layers = layers_of(graph, index)
    members = {name: [name] for name in (*(each.name for each in graph.input), *index.producer)}
    fixed = index.outputs | {each.name for each in graph.input}
    for node in graph.node:
        if node.name in layers and layers[node.name].rescalable:
            continue
        carried = _carried(node, index)
        fixed |= {*node.input, *node.output} - {*carried, *(node.output[:1] if carried else ())}
        for name in carried:
            joined = list(dict.fromkeys(members[name] + members[node.output[0]]))
            members.update(dict.fromkeys(joined, joined))
    return [group for group in dict.fromkeys(map(tuple, members.values())) if fixed.isdisjoint(group)]


def _carried(node: NodeProto, index: Index) -> list[str]:
    """The inputs whose factors, if they all have the same, come out unchanged."""
    read = activations_read(node, index)
    shape = index.shape(node.output[0])
    if node.op_type == "Mul":
        read = [name for name in read if name not in index.producer or index.producer[name].op_type not in GATES]
    alike = all(len(index.shape(name)) in (2, 4) and index.shape(name)[:2] == shape[:2] for name in read)
    if not alike or len(shape) not in (2, 4):
        return []
    if node.op_type in RESHAPING:
        return read
    if any(len(index.shape(name)) != len(shape) for name in read):
        return []
    if node.op_type in ("Add", "Sub", "Mul"):
        return read if len(read) == (1 if node.op_type == "Mul" else 2) else []
    if node.op_type == "Clip":
        # The ceiling of ReLU6 stays where it is. A channel that reaches it has the whole range, and so stays too.
        floor = index.constant(node.input[1]) if len(node.input) > 1 else None
        return read if floor is not None and not floor.any() else []
    return read if node.op_type in PROPORTIONAL + SPATIAL or (node.op_type == "Pad" and keeps_range(node)) else []
