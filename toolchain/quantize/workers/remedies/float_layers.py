"""Leaves in float the layers that gain most for what they cost, within the budget."""

import math
from collections.abc import Iterator

from onnx import GraphProto

from toolchain.onnx_graph.cost import mac_share, macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.search import COSTLY, SWEEPING, Proposal, Search
from toolchain.quantize.workers.selection import WEIGHTED

CONVERSION = 32  # the multiply-adds that an NPU does while it moves one value between int8 and float


def spare_residuals(search: Search) -> Iterator[Proposal]:
    """A transformer's residual stream has outliers that no range suits, and is read only in float."""
    nodes, index = search.best.floats.graph.node, Index(search.best.floats.graph)
    normalised = (node.input[0] for node in nodes if node.op_type == "LayerNormalization")
    stream = [index.producer[name] for name in normalised if name in index.producer]
    if search.budget and (sums := [node.name for node in stream if node.op_type == "Add"]):
        yield Proposal("the residual stream in float", search.best.leaving_in_float(*sums), COSTLY)


def leave_in_float(search: Search) -> Iterator[Proposal]:
    losses = search.worst_layers()  # measured even without a budget, for the diagnosis
    if not search.budget:
        return
    graph = search.best.floats.graph
    for op in ("Add", "Mul"):
        alike = search.best.leaving_in_float(*(node.name for node in graph.node if node.op_type == op))
        if alike.encodings.integer_nodes != search.best.encodings.integer_nodes:
            yield Proposal(f"every {op} in float", alike, SWEEPING)

    while losses:
        # A layer beside one that is already in float needs fewer conversions, so the order changes.
        before, spent = search.best, cost(search.best)
        prices = {layer: max(1, cost(before.leaving_in_float(layer)) - spent) for layer in losses}
        layer = max(losses, key=lambda each: losses[each] ** 2 / prices[each])
        # Errors add as squares, so one that is small beside the rest would leave no gain worth its price.
        if losses.pop(layer) ** 2 < 2 * COSTLY * search.estimate.loss**2:
            continue
        # The tensor between two layers is rounded unless both are in float.
        for group in dict.fromkeys([(layer,), (layer, *_next_layers(graph, layer))]):
            candidate = search.best.leaving_in_float(*group)
            if (
                candidate.encodings.float_nodes != search.best.encodings.float_nodes
                and float_share(candidate) <= search.budget
            ):
                yield Proposal(f"{' and '.join(group)} in float", candidate, COSTLY)


def float_share(candidate: Candidate) -> float:
    graph = candidate.floats.graph
    return mac_share((node for node in graph.node if node.name in candidate.encodings.float_nodes), graph)


def cost(candidate: Candidate) -> int:
    """Its work in float, and the conversions on the way there and back, in multiply-adds."""
    graph, placement = candidate.floats.graph, candidate.encodings
    index, floats = Index(graph), [node for node in graph.node if node.name not in placement.integer_nodes]
    converted = {name for node in floats for name in node.input}.intersection(placement.rounded)
    converted |= {name for name, each in placement.rounded.items() if each.on_reading}
    values = sum(math.prod(size or 1 for size in index.shape(name)) for name in converted)
    return sum(macs_of(node, index) for node in floats) + CONVERSION * values


def _next_layers(graph: GraphProto, layer: str) -> list[str]:
    index, waiting = Index(graph), [node for node in graph.node if node.name == layer]
    found: dict[str, None] = {}
    for node in waiting:
        for reader in index.consumers[node.output[0]]:
            if reader.op_type in WEIGHTED:
                found[reader.name] = None
            elif reader not in waiting and reader.op_type not in ("Add", "Concat"):
                waiting.append(reader)
    return list(found)
