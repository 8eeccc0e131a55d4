"""Finds the nodes that treat each channel of a feature map by itself, and so work in any order of channels."""

from collections.abc import Mapping

from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.speedups.draft import Change, Draft

ACTIVATIONS = ("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Elu")
BY_VALUE = (*ACTIVATIONS, "Erf", "Add", "Sub", "Mul", "Div")
NARROW = 48  # channels. Padding wastes too little of a wider layer to be worth a rewrite
LONGEST_ACTIVATION = 6  # nodes


def is_elementwise(node: NodeProto, graph: Draft) -> bool:
    """Says whether a node works element by element on maps of one shape, with constants that vary only by channel."""
    if node.op_type not in BY_VALUE or node.domain or not graph.is_map(node.output[0]):
        return False
    shape = graph.sizes(node.output[0])
    for name in filter(None, node.input):
        if name in graph.constants:
            if graph.scalar(name) is None and graph.sizes(name) not in ([shape[1], 1, 1], [1, shape[1], 1, 1]):
                return False
        elif graph.sizes(name) != shape:
            return False
    return True


def is_along_channels(node: NodeProto, op: str, graph: Draft) -> bool:
    """Says whether this is a Concat or a Split, as `op` says, of the channels of maps."""
    if node.op_type != op or node.domain or attribute(node, "axis", 0) % 4 != 1:
        return False
    maps = node.input if op == "Concat" else node.input[:1]
    return all(graph.is_map(name) for name in (*maps, *node.output))


def maps_read(node: NodeProto, graph: Draft) -> list[str]:
    """Returns those of a node's inputs that are feature maps."""
    return [name for name in node.input if graph.is_map(name)]


def layer_behind(name: str, graph: Draft) -> list[NodeProto]:
    """Returns the layer that a map comes from, and then its activation's nodes, if nothing else reads between them."""
    steps: dict[str, NodeProto] = {}
    layers = 0
    waiting = [name]
    while waiting:
        tensor = waiting.pop()
        if tensor in steps:
            continue
        if tensor not in graph.producer or len(steps) > LONGEST_ACTIVATION:
            return []
        steps[tensor] = graph.producer[tensor]
        if is_elementwise(steps[tensor], graph):
            waiting += maps_read(steps[tensor], graph)
        else:
            layers += 1

    inner = steps.keys() - {name}
    readers = (reader for tensor in inner for reader in graph.consumers[tensor])
    if layers != 1 or not inner.isdisjoint(graph.outputs) or any(each.output[0] not in steps for each in readers):
        return []
    return [node for node in graph.nodes if node.output[0] in steps]


def redo_elementwise(node: NodeProto, maps: Mapping[str, str], order: Array, change: Change, graph: Draft) -> NodeProto:
    """Repeats a node that `is_elementwise` on other maps, whose channels are the old ones in this order."""
    result = maps[node.output[0]]
    inputs = []
    for name in node.input:
        values = graph.constant(name)
        if values is not None and values.size > 1:
            inputs.append(change.store(f"{result}/operand", values.take(order, axis=-3)))
        else:
            inputs.append(maps.get(name, name))
    return change.redo(node, inputs, [result])
