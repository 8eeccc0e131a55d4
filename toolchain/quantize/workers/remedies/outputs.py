"""Outputs that join unlike values, such as boxes up to 640 and scores up to 1, cannot share one scale."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import Index, reads
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.search import COSTLY, FREE, Proposal, Search
from toolchain.sources.workers.cutting import move_to_tail

ARRANGING = ("Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity")
UNLIKE = 3  # times the range


def separate_outputs(search: Search) -> Iterator[Proposal]:
    nodes = mixed_joins(search.best.floats, {name: grid.range for name, grid in search.best.encodings.grids.items()})
    return _spare(search, nodes, "joining outputs in float", "splitting outputs")


def spare_decoding(search: Search) -> Iterator[Proposal]:
    return _spare(search, decoding(search.best.floats.graph), "decoding in float", "decoding on the host")


def _spare(search: Search, nodes: list[NodeProto], in_float: str, on_host: str) -> Iterator[Proposal]:
    """Keeps the last nodes from being rounded, in whichever way is open."""
    best, read = search.best, {name for node in nodes for name in reads(node)}
    can_move = read.isdisjoint(each.name for each in best.floats.graph.input)
    if nodes and search.budget and not (search.host_first and can_move):
        yield Proposal(in_float, best.leaving_in_float(*(node.name for node in nodes)), COSTLY)
    elif nodes and can_move:
        head, tail = move_to_tail(best.floats, best.tail, nodes)
        yield Proposal(on_host, replace(best.with_graph(head), tail=tail), FREE if search.host_first else COSTLY)


def mixed_joins(model: ModelProto, ranges: Mapping[str, Range]) -> list[NodeProto]:
    """The nodes that only arrange values into an output, for each output whose parts are unlike."""
    index, found = Index(model.graph), []
    for output in model.graph.output:
        nodes, spans, waiting = [], [], [output.name]
        while waiting:
            name = waiting.pop()
            node = index.producer.get(name)
            if node is not None and node.op_type in ARRANGING and len(index.consumers[name]) <= (name != output.name):
                nodes.append(node)
                waiting += node.input if node.op_type == "Concat" else node.input[:1]
            elif name in ranges:
                spans.append(ranges[name][1] - ranges[name][0])
            elif (fixed := index.constant(name)) is not None and fixed.any():  # such as a grid of places
                spans.append(float(fixed.max(initial=0) - fixed.min(initial=0)))
        if spans and max(spans) > UNLIKE * min(spans):
            found += nodes
    return found
