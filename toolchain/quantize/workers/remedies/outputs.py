"""Outputs that join unlike values, such as boxes up to 640 and scores up to 1, cannot share one scale."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import Index, reads
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.moves import Move, in_float
from toolchain.quantize.workers.search import Search
from toolchain.sources.workers.cutting import move_to_tail

ARRANGING = ("Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity")
UNLIKE = 3  # times the range


def separate_outputs(search: Search) -> Iterator[Move]:
    """Keeps the nodes that join unlike values into an output from being rounded."""

    def joins(candidate: Candidate) -> list[NodeProto]:
        ranges = {name: grid.range for name, grid in candidate.encodings.grids.items()}
        return mixed_joins(candidate.floats, ranges, but=candidate.encodings.state_outputs.values())

    return _spare(search, joins, on_chip="joining outputs in float", on_host="splitting outputs")


def spare_decoding(search: Search) -> Iterator[Move]:
    """Keeps the nodes that decode a detector's boxes from being rounded."""

    def last_nodes(candidate: Candidate) -> list[NodeProto]:
        return decoding(candidate.floats.graph)

    return _spare(search, last_nodes, on_chip="decoding in float", on_host="decoding on the host")


def _spare(
    search: Search, find: Callable[[Candidate], list[NodeProto]], *, on_chip: str, on_host: str
) -> Iterator[Move]:
    """Keeps the last nodes from being rounded, in the cheaper of the places that are open to them."""

    def to_host(candidate: Candidate) -> Candidate:
        head, tail = move_to_tail(candidate.floats, candidate.tail, find(candidate))
        return replace(candidate.with_graph(head), tail=tail)

    best = search.best
    nodes = find(best)
    if not nodes:
        return
    limits = search.limits
    inputs = {each.name for each in best.floats.graph.input}
    moves = []
    may_use_host = limits.host_first or not limits.float_budget
    reads_an_input = any(inputs.intersection(reads(node)) for node in nodes)
    if may_use_host and not reads_an_input:
        moves.append(Move(on_host, to_host))
    if limits.float_budget and any(node.name in best.encodings.integer_nodes for node in nodes):
        moves.append(in_float(on_chip, (node.name for node in nodes)))
    if moves:
        yield min(moves, key=lambda move: round(search.price_of(move.apply(best)), 2))


def mixed_joins(model: ModelProto, ranges: Mapping[str, Range], *, but: Collection[str] = ()) -> list[NodeProto]:
    """Lists the nodes that only arrange values into an output, for each output whose parts are unlike.

    `but` names outputs to pass over, such as a state, which its input would round as one tensor all the same.
    """
    index = Index(model.graph)
    found = []
    for output in model.graph.output:
        if output.name in but:
            continue
        nodes = []
        spans = []
        waiting = [output.name]
        while waiting:
            name = waiting.pop()
            node = index.producer.get(name)
            most_readers = 0 if name == output.name else 1
            if node is not None and node.op_type in ARRANGING and len(index.consumers[name]) <= most_readers:
                nodes.append(node)
                waiting += node.input if node.op_type == "Concat" else node.input[:1]
            elif name in ranges:
                spans.append(ranges[name][1] - ranges[name][0])
            elif (fixed := index.constant(name)) is not None and fixed.any():  # such as a grid of places
                spans.append(float(fixed.max(initial=0) - fixed.min(initial=0)))
        if spans and max(spans) > UNLIKE * min(spans):
            found += nodes
    return found
