"""Recognises the nodes that treat each channel of a map by itself."""

from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.speedups.draft import Draft

BY_VALUE = (
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Elu", "Erf"),
    *("Add", "Sub", "Mul", "Div"),
)


def is_by_value(node: NodeProto, graph: Draft) -> bool:
    """Whether each value of its result comes from the same place in its maps, and from its channel's constants."""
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
    """Whether this is a Concat or a Split, as `op` says, of the channels of maps."""
    if node.op_type != op or node.domain or attribute(node, "axis", 0) % 4 != 1:
        return False
    maps = node.input if op == "Concat" else node.input[:1]
    return all(graph.is_map(name) for name in (*maps, *node.output))


def maps_read(node: NodeProto, graph: Draft) -> list[str]:
    return [name for name in node.input if graph.is_map(name)]
