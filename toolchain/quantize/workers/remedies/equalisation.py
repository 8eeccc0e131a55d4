"""Evens out the channels of an activation, which must all share one scale.

Each channel is divided by its share of the widest one's range, and the layers that read it take the factor back.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from toolchain.board.arrays import Array
from toolchain.errors import abbreviate
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.gates import gated_tensors, live_span, opened
from toolchain.quantize.workers.groups import Group, groups_of
from toolchain.quantize.workers.layers import layers_of, rescaled
from toolchain.quantize.workers.moves import Move, Offer
from toolchain.quantize.workers.noise import Source
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.refitting import edited, refitted
from toolchain.quantize.workers.search import FREE, Search
from toolchain.quantize.workers.statistics import Channels

SMALLEST_SHARE = 2.0**-6
SINGLE_GATES = 5
GATES_AT_ONCE = (3, 8, 24)
FEW_INPUTS = 4  # of each output channel, as a depthwise layer has, also once it is written as a dense one


def where_free(search: Search) -> Iterator[Move]:
    def apply(candidate: Candidate) -> Candidate:
        shares = Evening(candidate, search.observer).all_shares()
        return refitted(candidate, equalised(candidate, shares), search.observer)

    if search.best.encodings.rounded and (count := len(Evening(search.best, search.observer).all_shares())):
        yield Move(f"equalising {count} layers", apply)


def gate_offers(search: Search) -> Iterator[Offer]:
    """Offers to equalise through each SiLU or hard-swish whose tensors distort much. That takes further layers."""
    best = search.best
    index = Index(best.floats.graph)
    gated = _closed_gates(best)
    if not gated:
        return
    all_open = opened(best, gated)
    evening = Evening(all_open, search.observer)
    groups = _gate_groups(evening, gated)
    noise = {x: sum(search.noise.get(Source(name), 0.0) for name in group) for x, group in groups.items()}
    worst = sorted((x for x in noise if noise[x]), key=lambda x: -noise[x])[: max(GATES_AT_ONCE)]
    prices = {x: max(search.price_of(opened(best, [x])), FREE) for x in worst}
    worthiest = sorted(worst, key=lambda x: -noise[x] / prices[x])
    shares = {groups[x]: evening.shares(groups[x]) for x in worst}
    if shares:  # one run of the samples measures them all
        search.observer(equalised(all_open, shares), ranges=[name for group in shares for name in group])

    def offer(some: Sequence[str]) -> Offer:
        tensors = (name for x in some for name in groups[x])
        nodes = frozenset(index.producer[name].name for name in tensors if name in index.producer)
        description = f"equalising through the gate{'s' * (len(some) > 1)} after {abbreviate(some)}"
        return Offer(
            move=Move(description, partial(_through_gates, some, search.observer), nodes),
            noise_removed=sum(noise[x] * (1 - float(np.mean(shares[groups[x]] ** 2))) for x in some),
            outline=partial(opened, best, some),
        )

    yield from (offer([x]) for x in worst[:SINGLE_GATES])
    # Where the noise is spread over many, no one gate would show a gain.
    counts = sorted({min(count, len(worst)) for count in GATES_AT_ONCE})
    yield from (offer(worthiest[:count]) for count in counts if count > 1)


def every_gate(search: Search) -> Move | None:
    """Gives the move that opens all the gates that are left, for learning to even out."""
    if not _closed_gates(search.best):
        return None
    return Move("opening every gate", lambda candidate: opened(candidate, _closed_gates(candidate)))


def equalised(candidate: Candidate, shares: Mapping[Group, Array]) -> Candidate:
    by_tensor = {name: each for group, each in shares.items() for name in group}
    changes = {name: each.tobytes() for name, each in by_tensor.items()}
    return replace(edited(candidate, rescaled(candidate.floats, by_tensor), changes), rescaled=True)


def _closed_gates(candidate: Candidate) -> list[str]:
    """Lists the closed gates of integer layers, each by its input."""
    index = Index(candidate.floats.graph)
    integer_nodes = candidate.encodings.integer_nodes
    return [x for x in gated_tensors(candidate.floats.graph) if index.producer[x].name in integer_nodes]


def _through_gates(tensors: Sequence[str], observer: Observer, candidate: Candidate) -> Candidate:
    gated = set(gated_tensors(candidate.floats.graph))  # a rewrite that made one of them may have been undone
    tensors = [x for x in tensors if x in gated]
    open_gates = opened(candidate, tensors)
    evening = Evening(open_gates, observer)
    shares = {group: evening.shares(group) for group in _gate_groups(evening, tensors).values()}
    return refitted(candidate, equalised(open_gates, shares), observer)


def _gate_groups(evening: "Evening", gated: Sequence[str]) -> dict[str, Group]:
    """Finds the group of each gate. One that is a sum of several gates would need them all, and is left out."""
    gates = {group: [name for name in group if name in gated] for group in evening.groups}
    return {found[0]: group for group, found in gates.items() if len(found) == 1}


class Evening:
    """The shares that would even out each group of tensors."""

    def __init__(self, candidate: Candidate, observer: Observer) -> None:
        graph = candidate.floats.graph
        encodings = candidate.encodings
        self._candidate = candidate
        self._observer = observer
        self._index = Index(graph)
        self._layers = layers_of(graph, self._index)
        self.groups = [
            group
            for group in groups_of(graph)
            if encodings.grids.keys() >= set(group) and not encodings.rounded.keys().isdisjoint(group)
        ]

    def all_shares(self) -> dict[Group, Array]:
        """Gives the shares of each group that is uneven."""
        self._observer(self._candidate, channels=[name for group in self.groups for name in group])
        return {group: shares for group in self.groups if ((shares := self.shares(group)) < 1).any()}

    def shares(self, group: Group) -> Array:
        channels = self._observer(self._candidate, channels=group).channels
        shares = np.max([self._reach(name, channels[name]) for name in group if not self._is_clamped(name)], 0)
        shares = np.where(shares > 0, shares, 1).clip(min=SMALLEST_SHARE)
        # A dense reader has one weight scale for all these channels, so it can take only part of the burden.
        readers = [node.name for name in group for node in self._index.consumers[name] if node.name in self._layers]
        strength = 1 if all(map(self._reads_few_channels, readers)) else 0.5
        # Quarter octaves, rounded up, are the same on every CPU.
        return np.asarray(2 ** (np.ceil(4 * np.log2(shares) * strength - 1e-3) / 4))

    def _reach(self, name: str, channels: Channels) -> Array:
        """Gives each channel's share of the widest, with its headroom. What an opened gate flattens does not count."""
        floor = live_span(f"{name}/true", self._index)[0]
        reach = np.abs(np.clip([channels.low, channels.high], floor, np.inf)).max(0)
        return np.asarray(np.minimum(channels.headroom * reach / (reach.max() or 1), 1))

    def _is_clamped(self, name: str) -> bool:
        reader = self._index.only_consumer(name)
        return reader is not None and reader.op_type in ("Relu", "Clip")

    def _reads_few_channels(self, layer: str) -> bool:
        weights = self._index.constant(self._layers[layer].node.input[1])
        assert weights is not None
        inputs = weights.reshape(*weights.shape[:2], -1).any(2).sum(1).max()
        return bool(weights.shape[1] == 1 or inputs <= min(FEW_INPUTS, weights.shape[1] // 4))
