"""Makes names short and distinct. Converters join the names of all that they fuse, which no message can show."""

from collections.abc import Iterable

from onnx import GraphProto

from toolchain.onnx_graph.index import rename

LONGEST = 80


def tidy_names(graph: GraphProto) -> None:
    """Gives each node a short, distinct name, and shortens long names of tensors. Inputs and outputs keep theirs."""
    names = _shortened(node.name or node.op_type for node in graph.node)
    for node, name in zip(graph.node, names, strict=True):
        node.name = name
    interface = [value.name for value in (*graph.input, *graph.output)]
    tensors = [tensor.name for tensor in graph.initializer]
    tensors += [name for node in graph.node for name in node.output]
    long = [name for name in tensors if len(name) > LONGEST and name not in interface]
    short = _shortened(long, taken=[*tensors, *interface])
    rename(graph, dict(zip(long, short, strict=True)))


def _shortened(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    used = set(taken)
    short = []
    for position, name in enumerate(names):
        if len(name) > LONGEST:
            name = name.partition(";")[0][-LONGEST:]
        while name in used:
            name = f"{name}_{position}"
        used.add(name)
        short.append(name)
    return short
