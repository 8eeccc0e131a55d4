"""Finds the nodes that update a state from its own earlier value, as an LSTM's cell or a GRU's is.

Rounding such a state loses every change of less than half a step, again in each run, and clips a value that has grown
for longer than any calibration recording lasts. These nodes multiply no matrix, so they cost little in float.
"""

from collections.abc import Callable, Iterable, Mapping

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.selection import WEIGHTED

SUMS = ("Add", "Sub")


def recurrence_nodes(graph: GraphProto, state_outputs: Mapping[str, str]) -> frozenset[str]:
    """Names the nodes between the layers and each state that adds to itself.

    A state that only holds earlier frames, or that passes a layer on every way round, is rounded like any tensor.
    """
    index = Index(graph)

    def readers(node: NodeProto) -> list[NodeProto]:
        return [reader for name in node.output for reader in index.consumers[name]]

    def writers(node: NodeProto) -> list[NodeProto]:
        return [index.producer[name] for name in node.input if name in index.producer]

    found: set[str] = set()
    for state, output in state_outputs.items():
        if output not in index.producer:
            continue
        after_input = _up_to_layers(index.consumers[state], readers)
        before_output = _up_to_layers([index.producer[output]], writers)
        if any(after_input[name].op_type in SUMS for name in after_input.keys() & before_output.keys()):
            found |= after_input.keys() | before_output.keys()
    return frozenset(found)


def _up_to_layers(
    first: Iterable[NodeProto], neighbours: Callable[[NodeProto], list[NodeProto]]
) -> dict[str, NodeProto]:
    """Gives these nodes and all that they lead to without passing a layer, by name."""
    reached: dict[str, NodeProto] = {}
    waiting = list(first)
    while waiting:
        node = waiting.pop()
        if node.op_type not in WEIGHTED and node.name not in reached:
            reached[node.name] = node
            waiting += neighbours(node)
    return reached
