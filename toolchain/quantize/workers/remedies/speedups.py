"""Exact rewrites that the cost model finds cheaper. In int8 they round in other places, so they are tried too."""

from collections.abc import Iterator, Sequence, Set
from functools import partial

from onnx import GraphProto

from toolchain.onnx_graph.speedups.checking import differs
from toolchain.onnx_graph.speedups.search import SpedUp, sped_up
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.refitting import edited, refitted
from toolchain.quantize.workers.search import Search
from toolchain.records.cost import LayerCost

MOST_HALVINGS = 2


def speed_up(search: Search) -> Iterator[Move]:
    """Offers all rewrites at once. If that loses accuracy, it offers each half, and so on."""
    start = search.best
    whole = _rewritten(search, start, without=frozenset())
    found = [each.description for each in whole.applied]

    def move(some: Sequence[str]) -> Move:
        def apply(candidate: Candidate) -> Candidate:
            if candidate is start and len(some) == len(found):
                return _taken_up(search, candidate, whole)
            return _taken_up(search, candidate, _rewritten(search, candidate, without=set(found) - set(some)))

        description = some[0] if len(some) == 1 else f"{len(some)} rewrites for speed, from {some[0]}"
        return Move(description, apply)

    def offered(some: Sequence[str], halvings: int) -> Iterator[Move]:
        before = search.current
        yield move(some)
        if search.current is before and len(some) > 1 and halvings:
            yield from offered(some[: len(some) // 2], halvings - 1)
            yield from offered(some[len(some) // 2 :], halvings - 1)

    if found and not differs(start.floats, whole.model, search.choosing.runner.rows[0]):
        yield from offered(found, MOST_HALVINGS)


def _rewritten(search: Search, candidate: Candidate, *, without: Set[str]) -> SpedUp:
    encodings = candidate.encodings
    in_float = {node.name for node in candidate.floats.graph.node} - encodings.integer_nodes
    return sped_up(
        candidate.floats,
        partial(_layers, search, in_float),
        protected=encodings.float_nodes,
        without=without,
    )


def _layers(search: Search, in_float: Set[str], graph: GraphProto) -> list[LayerCost]:
    return search.cost_model.layers(graph, {node.name for node in graph.node} - in_float)


def _taken_up(search: Search, before: Candidate, result: SpedUp) -> Candidate:
    """Measures the new tensors. One that only holds another's values has that one's grid, and so copies exactly."""
    if not result.applied:
        return before
    known = before.encodings.grids
    copied = {name: source for name, source in result.sources.items() if source in known}
    after = before.with_graph(result.model).with_ranges({name: known[source].range for name, source in copied.items()})
    missing = after.touched_by_integers() - after.encodings.grids.keys()
    change = repr([each.description for each in result.applied]).encode()
    after = edited(after, after.floats, dict.fromkeys(sorted(missing), change))
    after = refitted(before, after, search.observer)
    grids = after.encodings.grids
    return after.with_ranges({name: grids[source].range for name, source in result.sources.items() if source in grids})
