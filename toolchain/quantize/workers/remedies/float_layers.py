"""Leaves in float the layers around the roundings that distort most."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from onnx import NodeProto

from toolchain.errors import abbreviate
from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.moves import Move, Offer, in_float
from toolchain.quantize.workers.noise import NoiseSource
from toolchain.quantize.workers.search import Search
from toolchain.quantize.workers.selection import WEIGHTED, activations_read

WORST_SOURCES = 6


def spare_residuals(search: Search) -> Iterator[Move]:
    """Leaves a transformer's residual stream in float. It has outliers that no range suits, and only float readers."""
    graph = search.best.floats.graph
    index = Index(graph)
    normalised = (node.input[0] for node in graph.node if node.op_type == "LayerNormalization")
    stream = [index.producer[name] for name in normalised if name in index.producer]
    sums = [node.name for node in stream if node.op_type == "Add"]
    if search.limits.float_budget and sums:
        yield in_float("the residual stream in float", sums)


def float_offers(search: Search) -> Iterator[Offer]:
    """Offers each group of layers around the worst roundings that fits into the budget for float."""
    if not search.limits.float_budget:
        return
    best = search.best
    noise = {source: part for source, part in search.noise.items() if source.is_in(best.encodings)}
    index = Index(best.floats.graph)
    macs = {node.name: macs_of(node, index) for node in best.floats.graph.node}
    spent = sum(macs.get(name, 0) for name in best.encodings.float_nodes)
    room = max(search.limits.float_budget * sum(macs.values()) - spent, 0)  # the user's own choices may be beyond it
    seen = {best.encodings.integer_nodes}
    for nodes in dict.fromkeys(_groups(best, list(noise)[:WORST_SOURCES])):
        if sum(macs[name] for name in nodes - best.encodings.float_nodes) > room:
            continue
        candidate = best.leaving_in_float(*nodes)
        if candidate.encodings.integer_nodes not in seen:
            seen.add(candidate.encodings.integer_nodes)
            yield Offer(
                move=in_float(f"{_named(best, candidate)} in float", nodes),
                noise_removed=sum(part for source, part in noise.items() if not source.is_in(candidate.encodings)),
                outline=partial(lambda same: same, candidate),
            )


def _groups(candidate: Candidate, sources: Sequence[NoiseSource]) -> Iterator[frozenset[str]]:
    """Lists the nodes around each source, and around the worst few together, since neighbours share conversions.

    A run from the input needs no conversion at its start, so each is offered too.
    """
    nodes = candidate.floats.graph.node
    index = Index(candidate.floats.graph)
    places = {node.name: place for place, node in enumerate(nodes)}
    around = []
    for source in sources:
        if source.is_weights:
            around.append(frozenset([source.name]))
            continue
        writers = frozenset(node.name for node in _writers(source.name, index))
        readers = frozenset(node.name for node in index.consumers[source.name])
        # A layer among its readers would still round it.
        if not any(node.op_type in WEIGHTED for node in index.consumers[source.name]):
            yield writers
        around.append(writers | readers)
    yield from around
    yield from accumulate(around, operator.or_)
    for group in around:
        yield frozenset(node.name for node in nodes[: max(places[name] for name in group) + 1])


def _writers(tensor: str, index: Index) -> list[NodeProto]:
    """Lists the node that writes a tensor, and those before it back to their layer, with which a chip would fuse."""
    node = index.producer.get(tensor)
    if node is None:
        return []
    read = activations_read(node, index)
    if node.op_type in (*WEIGHTED, "Add", "Concat") or not read:
        return [node]
    return [node, *_writers(read[0], index)]


def _named(before: Candidate, after: Candidate) -> str:
    """Names the layers that have gone to float, or else the other nodes."""
    moved = before.encodings.integer_nodes - after.encodings.integer_nodes
    nodes = [node for node in before.floats.graph.node if node.name in moved]
    layers = [node for node in nodes if node.op_type in WEIGHTED] or nodes
    if len(layers) > 3:
        return f"{len(layers)} layers from {layers[0].name} to {layers[-1].name}"
    return abbreviate([node.name for node in layers])
