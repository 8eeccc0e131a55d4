"""Finds the axis along which each tensor has its channels, from the layers that read and write it."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.onnx_graph.layout import AXIS_KEEPING, CHANNELS_FIRST

ACTIVATIONS = ("LeakyRelu", "PRelu", "Elu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Gelu", "Erf")


def channel_axes(graph: GraphProto) -> dict[str, int]:
    """Returns the channel axis of each tensor that has two axes or more.

    A convolution has it second, however many axes follow, and a dense layer has it last. It passes through the nodes
    that keep their axes. Where no layer tells, it is the second of four axes, or else the last.
    """
    index = Index(graph)
    ranks = {name: rank for name in index.values if (rank := len(index.shape(name))) > 1}
    axes: dict[str, int] = {}

    def spread(name: str, axis: int) -> None:
        waiting = [name]
        for tensor in waiting:
            if tensor not in axes and ranks.get(tensor) == ranks[name]:
                axes[tensor] = axis
                waiting += _with_same_axes(tensor, index)

    # Convolutions come first, since their weights are rescaled and corrected by their tensors' channels.
    for node in graph.node:
        if node.op_type in CHANNELS_FIRST:
            for name in ranks.keys() & {node.input[0], node.output[0]}:
                spread(name, 1)
    for node in graph.node:
        if _works_along_last_axis(node, index):
            for name in ranks.keys() & {node.input[0], node.output[0]}:
                spread(name, ranks[name] - 1)
    return {name: axes.get(name, usual_axis(rank)) for name, rank in ranks.items()}


def usual_axis(rank: int) -> int:
    """Returns the channel axis of a tensor about which the graph says nothing."""
    return 1 if rank == 4 else max(rank - 1, 0)


def _works_along_last_axis(node: NodeProto, index: Index) -> bool:
    if node.op_type == "LayerNormalization":
        return attribute(node, "axis", -1) in (-1, len(index.shape(node.input[0])) - 1)
    return node.op_type == "MatMul" and node.input[1] in index.constants


def _with_same_axes(name: str, index: Index) -> Iterator[str]:
    """Yields the tensors that one node joins to this one, without moving an axis."""
    writers = [index.producer[name]] if name in index.producer else []
    for node in writers + index.consumers[name]:
        if node.op_type in AXIS_KEEPING + ACTIVATIONS:
            yield from (each for each in (*node.input, *node.output) if each not in index.constants)
