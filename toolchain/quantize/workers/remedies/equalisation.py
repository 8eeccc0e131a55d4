"""Evens out the channels of an activation, which must all share one scale.

Each channel is divided by its size against the widest one's, and the layers that read it multiply by that again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from toolchain.board.arrays import Array
from toolchain.errors import abbreviate
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.groups import Group, groups_of
from toolchain.quantize.workers.layers import layers_of, rescaled
from toolchain.quantize.workers.moves import Move, Offer
from toolchain.quantize.workers.noise import NoiseSource
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.refitting import edited, refitted
from toolchain.quantize.workers.search import FREE, Search
from toolchain.quantize.workers.statistics import Channels
from toolchain.quantize.workers.swishes import live_span, swish_inputs, with_split_swishes

SMALLEST_DIVISOR = 2.0**-6
SINGLE_SWISHES = 5  # that are offered alone
SWISHES_AT_ONCE = (3, 8, 24)
FEW_INPUTS = 4  # of each output channel, as a depthwise layer has, also once it is written as a dense one


def where_free(search: Search) -> Iterator[Move]:
    """Gives the move that evens out every group of tensors in which that adds no layer."""

    def apply(candidate: Candidate) -> Candidate:
        divisors = Equaliser(candidate, search.observer).all_divisors()
        return refitted(candidate, equalised(candidate, divisors), search.observer)

    if not search.best.encodings.rounded:
        return
    if uneven := Equaliser(search.best, search.observer).all_divisors():
        yield Move(f"equalising {len(uneven)} layers", apply)


def swish_offers(search: Search) -> Iterator[Offer]:
    """Offers to equalise through each SiLU or hard-swish whose tensors distort much. That takes further layers."""
    best = search.best
    index = Index(best.floats.graph)
    swishes = _whole_swishes(best)
    if not swishes:
        return
    all_split = with_split_swishes(best, swishes)
    equaliser = Equaliser(all_split, search.observer)
    groups = _swish_groups(equaliser.groups, swishes)
    noise = {x: sum(search.noise.get(NoiseSource(name), 0.0) for name in group) for x, group in groups.items()}
    noisy = [x for x in noise if noise[x]]
    worst = sorted(noisy, key=lambda x: -noise[x])[: max(SWISHES_AT_ONCE)]
    prices = {x: max(search.price_of(with_split_swishes(best, [x])), FREE) for x in worst}
    worthiest = sorted(worst, key=lambda x: -noise[x] / prices[x])
    divisors = {groups[x]: equaliser.divisors(groups[x]) for x in worst}
    if divisors:  # one run of the samples measures them all
        search.observer(equalised(all_split, divisors), ranges=[name for group in divisors for name in group])

    def offer(some: Sequence[str]) -> Offer:
        tensors = (name for x in some for name in groups[x])
        activations = "activation" if len(some) == 1 else "activations"
        move = Move(
            description=f"equalising through the {activations} after {abbreviate(some)}",
            apply=partial(_through_swishes, some, search.observer),
            nodes=frozenset(index.producer[name].name for name in tensors if name in index.producer),
        )
        return Offer(
            move=move,
            noise_removed=sum(noise[x] * (1 - float(np.mean(divisors[groups[x]] ** 2))) for x in some),
            outline=partial(with_split_swishes, best, some),
        )

    for x in worst[:SINGLE_SWISHES]:
        yield offer([x])
    # Where the noise is spread over many, no one swish would show a gain.
    for count in sorted({min(count, len(worst)) for count in SWISHES_AT_ONCE}):
        if count > 1:
            yield offer(worthiest[:count])


def split_every_swish(search: Search) -> Move | None:
    """Gives the move that splits all the swishes that are left, for learning to even out."""

    def apply(candidate: Candidate) -> Candidate:
        return with_split_swishes(candidate, _whole_swishes(candidate))

    return Move("splitting every SiLU and hard-swish", apply) if _whole_swishes(search.best) else None


def equalised(candidate: Candidate, divisors: Mapping[Group, Array]) -> Candidate:
    """Divides each group's channels by its divisors. Their ranges are left for `refitted` to measure."""
    by_tensor = {name: each for group, each in divisors.items() for name in group}
    changes = {name: each.tobytes() for name, each in by_tensor.items()}
    return replace(edited(candidate, rescaled(candidate.floats, by_tensor), changes), rescaled=True)


def _whole_swishes(candidate: Candidate) -> list[str]:
    """Lists the swishes behind integer layers that are not split yet, each by its input."""
    index = Index(candidate.floats.graph)
    integer_nodes = candidate.encodings.integer_nodes
    return [x for x in swish_inputs(candidate.floats.graph) if index.producer[x].name in integer_nodes]


def _through_swishes(tensors: Sequence[str], observer: Observer, candidate: Candidate) -> Candidate:
    present = set(swish_inputs(candidate.floats.graph))  # a rewrite that made one of them may have been undone
    tensors = [x for x in tensors if x in present]
    split = with_split_swishes(candidate, tensors)
    equaliser = Equaliser(split, observer)
    divisors = {group: equaliser.divisors(group) for group in _swish_groups(equaliser.groups, tensors).values()}
    return refitted(candidate, equalised(split, divisors), observer)


def _swish_groups(groups: Sequence[Group], swishes: Sequence[str]) -> dict[str, Group]:
    """Finds the group of each swish. One that is a sum of several would need them all split, and is left out."""
    members = {group: [name for name in group if name in swishes] for group in groups}
    return {found[0]: group for group, found in members.items() if len(found) == 1}


class Equaliser:
    """The divisors that would even out each group of tensors."""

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

    def all_divisors(self) -> dict[Group, Array]:
        """Gives the divisors of each group that is uneven."""
        self._observer(self._candidate, channels=[name for group in self.groups for name in group])
        return {group: divisors for group in self.groups if ((divisors := self.divisors(group)) < 1).any()}

    def divisors(self, group: Group) -> Array:
        """Gives a divisor of at most 1 for each channel of a group."""
        channels = self._observer(self._candidate, channels=group).channels
        divisors = np.max([self._reach(name, channels[name]) for name in group if not self._is_clamped(name)], 0)
        divisors = np.where(divisors > 0, divisors, 1).clip(min=SMALLEST_DIVISOR)
        # A dense reader has one weight scale for all these channels, so it can take only part of the burden.
        readers = [node.name for name in group for node in self._index.consumers[name] if node.name in self._layers]
        strength = 1 if all(map(self._reads_few_channels, readers)) else 0.5
        # Quarter octaves, rounded up, are the same on every CPU.
        return np.asarray(2 ** (np.ceil(4 * np.log2(divisors) * strength - 1e-3) / 4))

    def _reach(self, name: str, channels: Channels) -> Array:
        """Gives each channel's size against the widest, with its headroom. What a swish flattens does not count."""
        floor = live_span(f"{name}/true", self._index)[0]
        reach = np.abs(np.clip([channels.low, channels.high], floor, np.inf)).max(0)
        return np.asarray(np.minimum(channels.headroom * reach / (reach.max() or 1), 1))

    def _is_clamped(self, name: str) -> bool:
        reader = self._index.only_consumer(name)
        return reader is not None and reader.op_type in ("Relu", "Clip")

    def _reads_few_channels(self, layer: str) -> bool:
        weights = self._layers[layer].weights(self._index)
        inputs = weights.reshape(*weights.shape[:2], -1).any(2).sum(1).max()
        return bool(weights.shape[1] == 1 or inputs <= min(FEW_INPUTS, weights.shape[1] // 4))
