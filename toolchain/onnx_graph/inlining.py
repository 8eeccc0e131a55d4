"""Edits that go with copying an If's branch, or a Loop's body, into the graph around it."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, helper

from toolchain.onnx_graph.index import prune, replace_all


def identities(sources: Sequence[str], results: Sequence[str]) -> list[NodeProto]:
    """Returns nodes that give each source the name of its result."""
    return [helper.make_node("Identity", [source], [result]) for source, result in zip(sources, results, strict=True)]


def drop_unused(graph: GraphProto) -> None:
    """Drops the nodes and constants that no output needs. The inputs stay, since they are still fed."""
    inputs = list(graph.input)
    prune(graph)
    replace_all(graph.input, inputs)
