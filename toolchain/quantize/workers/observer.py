"""Statistics on request: a remedy says which it needs, of which tensors, and each is measured only once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from toolchain.data.workers.feed import Feed
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Range, snapped
from toolchain.quantize.workers.range_choice import RangeChooser, range_choosers
from toolchain.quantize.workers.statistics import Channels, gather

Key = tuple[str, str]  # a tensor, and the edit that last changed its values


@dataclass(frozen=True, kw_only=True)
class Observed:
    """The statistics that were asked for, by tensor."""

    channels: Mapping[str, Channels]
    ranges: Mapping[str, Range]


class Observer:
    """A memory of the statistics of every candidate's tensors."""

    def __init__(self, feed: Feed, known: Mapping[str, Channels]) -> None:
        """Starts from the channels that are `known` of the imported graph, before any edit."""
        self._feed = feed
        self._channels: dict[Key, Channels] = {(name, ""): each for name, each in known.items()}
        self._ranges: dict[Key, Range] = {}

    def __call__(self, candidate: Candidate, *, channels: Iterable[str] = (), ranges: Iterable[str] = ()) -> Observed:
        """Gives the channels of some tensors and the best ranges for others. What is new takes one run of the graph."""
        wanted_channels = {name: _key(name, candidate) for name in channels}
        wanted_ranges = {name: _key(name, candidate) for name in ranges}
        without_channels = [name for name in wanted_channels if not self._has_channels(name, candidate)]
        without_range = [name for name, key in wanted_ranges.items() if key not in self._ranges]
        if without_channels or without_range:
            self._measure(candidate, without_channels, without_range)
        return Observed(
            channels={name: self._channels[key] for name, key in wanted_channels.items()},
            ranges={name: self._ranges[key] for name, key in wanted_ranges.items()},
        )

    def choosers(self, candidate: Candidate, tensors: Sequence[str]) -> dict[str, RangeChooser]:
        """Gives the histograms of these tensors, to compare calibrators on. They are not remembered."""
        if not tensors:
            return {}
        statistics = gather(candidate.floats, tensors, self._feed, len(self._feed), histograms=set(tensors))
        return range_choosers(candidate.floats, statistics, candidate.encodings.scheme.steps)

    def _has_channels(self, name: str, candidate: Candidate) -> bool:
        """Tells whether a tensor's channels are known. A rewrite may have given it a reader with another axis."""
        known = self._channels.get(_key(name, candidate))
        return known is not None and candidate.channel_axes.get(name, known.axis) == known.axis

    def _measure(self, candidate: Candidate, channels: list[str], ranges: list[str]) -> None:
        statistics = gather(candidate.floats, [*channels, *ranges], self._feed, len(self._feed), histograms=set(ranges))
        choosers = range_choosers(candidate.floats, statistics, candidate.encodings.scheme.steps)
        for name, found in statistics.items():
            self._channels[_key(name, candidate)] = found.channels
        for name in ranges:
            whole = snapped(*statistics[name].extremes)
            self._ranges[_key(name, candidate)] = choosers[name].ours if name in choosers else whole


def _key(name: str, candidate: Candidate) -> Key:
    return name, candidate.edits.get(name, "")
