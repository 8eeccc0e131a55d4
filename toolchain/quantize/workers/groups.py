"""Tensors whose channels can be rescaled together, with the layers around them taking the factors back.

A group reaches through residual sums and squeeze-and-excite, since both are proportional to what they carry.
"""

from collections.abc import Mapping

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.channels import channel_axes
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.selection import activations_read, keeps_range
from toolchain.quantize.workers.swishes import SIGMOIDS

Group = tuple[str, ...]

PROPORTIONAL = ("Relu", "LeakyRelu", "PRelu", "MaxPool", "AveragePool")  # f(x / s) = f(x) / s
SPATIAL = ("GlobalAveragePool", "GlobalMaxPool", "Resize", "Identity")
RESHAPING = ("Flatten", "Squeeze", "Unsqueeze", "Reshape")


def groups_of(graph: GraphProto) -> list[Group]:
    """Finds the groups whose every writer and reader either takes factors, or passes them on."""
    index = Index(graph)
    layers = layers_of(graph, index)
    axes = channel_axes(graph)
    inputs = [each.name for each in graph.input]
    members = {name: [name] for name in (*inputs, *index.producer)}
    fixed = index.outputs | set(inputs)
    for node in graph.node:
        if node.name in layers and layers[node.name].rescalable:
            continue
        passed = _passed_on(node, index, axes)
        free = {*passed, node.output[0]} if passed else set()
        fixed |= {*node.input, *node.output} - free
        for name in passed:
            joined = list(dict.fromkeys(members[name] + members[node.output[0]]))
            members.update(dict.fromkeys(joined, joined))
    groups = dict.fromkeys(tuple(group) for group in members.values())
    return [group for group in groups if fixed.isdisjoint(group)]


def _passed_on(node: NodeProto, index: Index, axes: Mapping[str, int]) -> list[str]:
    """Names the inputs whose factors, if they all have the same, come out unchanged."""
    read = activations_read(node, index)
    shape = index.shape(node.output[0])
    if node.op_type == "Mul":
        read = [name for name in read if name not in index.producer or index.producer[name].op_type not in SIGMOIDS]
    has_same_channels = all(axes.get(name) == 1 and index.shape(name)[:2] == shape[:2] for name in read)
    if not has_same_channels or axes.get(node.output[0]) != 1:
        return []
    if node.op_type in RESHAPING:
        return read
    if any(len(index.shape(name)) != len(shape) for name in read):
        return []
    if node.op_type in ("Add", "Sub"):
        return read if len(read) == 2 else []
    if node.op_type == "Mul":
        return read if len(read) == 1 else []
    if node.op_type == "Clip":
        # The ceiling of ReLU6 stays where it is. A channel that reaches it has the whole range, and so stays too.
        floor = index.constant(node.input[1]) if len(node.input) > 1 else None
        return read if floor is not None and not floor.any() else []
    if node.op_type == "Pad":
        return read if keeps_range(node) else []
    return read if node.op_type in PROPORTIONAL + SPATIAL else []
