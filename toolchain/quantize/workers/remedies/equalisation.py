"""Evens out the channels of an activation, which must all share one scale.

Each channel is divided by its share of the widest one's range, and the layers that read it take the factor back.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.gates import gated_tensors, live_span, opened
from toolchain.quantize.workers.groups import Group, groups_of
from toolchain.quantize.workers.layers import layers_of, rescaled
from toolchain.quantize.workers.remedies.ranges import remeasured
from toolchain.quantize.workers.search import COSTLY, Proposal, Search
from toolchain.quantize.workers.statistics import Statistics

SMALLEST_SHARE = 2.0**-6
GATES_AT_ONCE = (2, 2, 4, 8)


def where_free(search: Search) -> Iterator[Proposal]:
    if shares := Evening(search.best, search.statistics).shares:
        candidate = equalised(search.best, shares)
        ranges, statistics = remeasured(candidate, [name for group in shares for name in group], search)
        yield Proposal(f"equalising {len(shares)} layers", candidate.with_ranges(ranges), statistics=statistics)


def through_gates(search: Search) -> Iterator[Proposal]:
    """Each gate costs a layer, so they are opened a few at a time, the most promising first, while that pays."""
    gated = gated_tensors(search.best.floats.graph)
    evening = Evening(opened(search.best, gated), search.statistics)
    # A sum of several gates would need them all.
    gates = {group: found[0] for group in evening.shares if len(found := [x for x in group if x in gated]) == 1}
    waiting = sorted(gates, key=lambda group: -evening.gain(group))[: sum(GATES_AT_ONCE)]
    if not waiting:
        return

    def opening(groups: list[Group]) -> Candidate:
        shares = {group: evening.shares[group] for group in groups}
        return equalised(opened(search.best, [gates[group] for group in groups]), shares)

    ranges, statistics = remeasured(opening(waiting), [name for group in waiting for name in group], search)
    for count in GATES_AT_ONCE:
        some, waiting = waiting[:count], waiting[count:]
        tensors = [name for group in some for name in group]
        candidate = opening(some).with_ranges({name: ranges[name] for name in tensors})
        description = f"equalising through the gates after {', '.join(gates[group] for group in some)}"
        yield Proposal(description, candidate, COSTLY, {name: statistics[name] for name in tensors})
        if search.best is not candidate or not waiting:
            return


def equalised(candidate: Candidate, shares: Mapping[Group, Array]) -> Candidate:
    by_tensor = {name: each for group, each in shares.items() for name in group}
    return replace(candidate.with_graph(rescaled(candidate.floats, by_tensor)), rescaled=True)


class Evening:
    """The shares that would even out each group of tensors."""

    def __init__(self, candidate: Candidate, statistics: Mapping[str, Statistics]) -> None:
        graph = candidate.floats.graph
        self._index, self._statistics, self._ranges = Index(graph), statistics, candidate.encodings.grids
        self._layers, rounded = layers_of(graph, self._index), candidate.encodings.rounded.keys()
        groups = (each for each in groups_of(graph) if statistics.keys() >= set(each) and not rounded.isdisjoint(each))
        self.shares = {group: each for group in groups if ((each := self._shares(group)) < 1).any()}

    def gain(self, group: Group) -> float:
        """How much less noise its readers would give out, against the size of their own channels."""
        gain = 0.0
        for name in group:
            for node in self._index.consumers[name]:
                if node.name in self._layers and (after := self._statistics.get(node.output[0])):
                    layer, weights = self._layers[node.name], self._weights(node.name)
                    spared = layer.summed(weights**2 * layer.by_input(1 - self.shares[group] ** 2, weights))
                    spans = (after.channel_high - after.channel_low).astype(np.float64)
                    noise = spared * np.ptp(self._ranges[name].range) ** 2 / np.where(spans > 0, spans, np.inf) ** 2
                    gain += float(np.mean(noise.clip(max=255**2)))
        return float(f"{gain:.2g}")

    def _shares(self, group: Group) -> Array:
        parts = []
        for name in group:
            reader, found = self._index.only_consumer(name), self._statistics[name]
            if reader is None or reader.op_type not in ("Relu", "Clip"):
                reach = np.abs(np.clip([found.channel_low, found.channel_high], *self._live(name))).max(0)
                parts.append(reach / (reach.max() or 1))
        shares = np.max(parts, 0)
        shares = np.where(shares > 0, shares, 1).clip(min=SMALLEST_SHARE)
        # A dense reader has one weight scale for all these channels, so it can take only part of the burden.
        readers = [node.name for name in group for node in self._index.consumers[name] if node.name in self._layers]
        depthwise = all(self._weights(name).shape[1] == 1 for name in readers)
        # Quarter octaves, rounded up, are the same on every CPU.
        return np.asarray(2 ** (np.ceil(4 * np.log2(shares) * (1 if depthwise else 0.5) - 1e-3) / 4))

    def _live(self, name: str) -> tuple[float, float]:
        """Before an opened gate, nothing counts that is below what the gate tells apart."""
        return (live_span(f"{name}/true", self._index)[0], np.inf)

    def _weights(self, layer: str) -> Array:
        weights = self._index.constant(self._layers[layer].node.input[1])
        assert weights is not None
        return weights
