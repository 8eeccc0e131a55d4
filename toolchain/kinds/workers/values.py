"""Errors of outputs whose meaning is unknown, against their size and against how much they vary between samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.regions import GRID, REGIONS, summed_by_cell

GAP = 8  # between the peaks of two channels, for them to count as different kinds of value
MEANINGFUL = 0.1  # smaller channels, such as classes that never occur, are not judged alone
FLOAT_NOISE = 1e-6  # of a value: what varies less is constant
FEWEST_VALUES = 12  # in a channel, over all samples, for it to be judged alone
FEWEST_EVENTS = 2.5  # a channel that fires only once or twice says too little
MOST_CHANNELS = 128  # a longer axis beside a shorter one holds positions
LOST = 0.9  # a lost channel's error, over its own variation
OUTLYING = 3  # a lost channel's error, over the error of a usual channel
LIVELY = 0.25  # of the usual variation, for a channel or a region to be judged alone
HUGE = 1e30  # the error of a value that is not finite


@dataclass(frozen=True, kw_only=True)
class Group:
    """Channels along one axis of an output, or all of it."""

    title: str
    axis: int = 0
    channels: tuple[int, ...] | None = None  # None for all

    def total(self, values: Array) -> float:
        """Sums the values that belong to the group."""
        if self.channels is not None:
            values = values.take(self.channels, self.axis)
        return float(values.sum())


@dataclass(frozen=True, kw_only=True)
class Deviation:
    """How far a part of an output departs from the float model's."""

    title: str
    error: float  # over the float model's variation: 0 for equal, 1 for no better than a constant
    gain: float = 1.0  # how much of that variation comes through, which noise does not change


def groups(name: str, peaks: Array) -> Iterator[Group]:
    """Yields the whole output, and then channels so much smaller than the rest that int8 may round them away."""
    yield Group(title=name)
    for axis in range(peaks.ndim):
        channel_peaks = _by_channel(peaks, axis).max(1, initial=0)
        ranked = np.sort(channel_peaks)[::-1]
        below_gap = ranked[1:][ranked[1:] * GAP < ranked[:-1]]
        if len(below_gap) and below_gap[0] >= MEANINGFUL and ranked[0] > 1:
            small = np.flatnonzero(channel_peaks <= below_gap[0]).tolist()
            title = f"{name}, axis {axis}, {len(small)} small channels from {small[0]}"
            yield Group(title=title, axis=axis, channels=tuple(small))


def signal_and_error(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Returns the float model's values, and ours less those. Both are 0 where the float model's are not finite."""
    signal = np.atleast_1d(theirs).astype(np.float64)
    finite = np.isfinite(signal)
    signal[~finite] = 0
    error = np.atleast_1d(ours) - signal
    error[~np.isfinite(error)] = HUGE
    error[~finite] = 0
    return signal, error


class Tally:
    """Running sums for each value of one output, so that memory does not grow with the samples."""

    def __init__(self, name: str, first: Array) -> None:
        self.name = name
        self.shape = first.shape
        self._is_integer = first.dtype.kind != "f"
        self._count = 0

        # The float model's values are summed about the first sample's. Squares about zero would drown in an offset.
        self._origin, _ = signal_and_error(first, first)
        self._low = self._origin.copy()
        self._high = self._origin.copy()
        self._sum = np.zeros(self._origin.shape)
        self._squares = np.zeros(self._origin.shape)
        self._errors = np.zeros(self._origin.shape)
        self._squared_errors = np.zeros(self._origin.shape)
        self._products = np.zeros(self._origin.shape)

        # Only whole numbers need these.
        self._last = self._origin
        self._changes = 0  # of the float model's values, from one sample to the next
        self._mismatches = 0

    def add(self, ours: Array, theirs: Array) -> None:
        signal, error = signal_and_error(ours, theirs)
        np.minimum(self._low, signal, out=self._low)
        np.maximum(self._high, signal, out=self._high)
        shifted = signal - self._origin
        self._count += 1
        self._sum += shifted
        self._squares += shifted * shifted
        self._errors += error
        self._squared_errors += error * error
        self._products += shifted * error
        if self._is_integer:
            self._changes += int((signal != self._last).sum())
            self._mismatches += int((error != 0).sum())
            self._last = signal

    @property
    def varies(self) -> bool:
        """Whether any of the float model's values differs between samples."""
        return bool((self._high - self._low > FLOAT_NOISE * self._peaks).any())

    def error_by_size(self) -> float:
        """Returns the error of the worst group, relative to the size of its values."""
        energy = self._energy
        parts = groups(self.name, self._peaks)
        return max(_root_of_ratio(each.total(self._squared_errors), each.total(energy)) for each in parts)

    def deviations(self) -> Iterator[Deviation]:
        """Yields the deviation of the whole output, and of each group of small channels."""
        for group in groups(self.name, self._peaks):
            yield self._deviation_of(group)

    def regions(self) -> Iterator[Deviation]:
        """Yields the deviation of each region of a map in which the float model's values vary as they do elsewhere."""
        if not self._has_parts_to_judge or len(self.shape) < 3:
            return
        longest_axes = np.argsort(self.shape, kind="stable")[-2:].tolist()
        if min(self.shape[axis] for axis in longest_axes) < GRID:
            return
        other_axes = tuple(axis for axis in range(len(self.shape)) if axis not in longest_axes)
        variation = summed_by_cell(self._variation.sum(other_axes))
        errors = summed_by_cell(self._squared_errors.sum(other_axes))
        covariation = summed_by_cell(self._covariation.sum(other_axes))
        for region in REGIONS:
            spread = region.total(variation)
            if spread > LIVELY * region.share * variation.sum():
                yield Deviation(
                    title=f"{self.name} {region.title}",
                    error=_root_of_ratio(region.total(errors), spread),
                    gain=1 + region.total(covariation) / spread,
                )

    def lost_channels(self) -> Iterator[Deviation]:
        """Yields the channels that vary as much as others do in float, and whose variation is gone in ours.

        One channel of many hardly shows in the deviation of the whole.
        """
        if not self._has_parts_to_judge:
            return
        shape = self._origin.shape
        if len(shape) > 3:  # a map may lose a row or a column
            longest = max(shape)
        else:
            shortest = min((length for length in shape if length > 1), default=0)
            longest = max(shortest, MOST_CHANNELS)
        for axis, length in enumerate(shape):
            has_enough_values = self._count * self._origin.size >= FEWEST_VALUES * length
            if 1 < length <= longest and has_enough_values:
                yield from self._lost_along(axis)

    def _deviation_of(self, group: Group) -> Deviation:
        error = group.total(self._squared_errors)
        spread = group.total(self._variation)
        energy = group.total(self._energy)
        if self._never_fires:
            least_energy = MEANINGFUL**2 * self._count * self._origin.size
            return Deviation(title=group.title, error=_root_of_ratio(error, least_energy))
        if spread <= FLOAT_NOISE**2 * energy:  # it is constant
            return Deviation(title=group.title, error=_root_of_ratio(error, energy))
        if self._is_integer:  # they may be class numbers, which are not near or far
            by_count = 2 * self._mismatches / self._changes
            return Deviation(title=group.title, error=min(_root_of_ratio(error, spread), by_count))
        gain = 1 + group.total(self._covariation) / spread
        return Deviation(title=group.title, error=_root_of_ratio(error, spread), gain=gain)

    def _lost_along(self, axis: int) -> Iterator[Deviation]:
        spreads = _by_channel(self._variation, axis).sum(1)
        squared_errors = _by_channel(self._squared_errors, axis).sum(1)
        covariations = _by_channel(self._covariation, axis).sum(1)

        mean = self._origin + self._sum / self._count
        largest_swings = np.maximum(self._high - mean, mean - self._low) ** 2
        fires_often = spreads > FEWEST_EVENTS * _by_channel(largest_swings, axis).max(1)
        least_spread = max(LIVELY * np.median(spreads), spreads.mean() / GAP**2)
        lively = np.flatnonzero(fires_often & (spreads >= least_spread))

        errors = np.sqrt(squared_errors[lively] / spreads[lively])
        gains = 1 + covariations[lively] / spreads[lively]
        limit = LOST
        if len(lively) > 2:
            limit = max(LOST, OUTLYING * min(float(np.median(errors)), 1))
        is_lost = (errors > limit) & ((gains < 0.5) | (errors > 2 * limit))
        for at in np.flatnonzero(is_lost):
            title = f"{self.name}, axis {axis}, channel {lively[at]}"
            yield Deviation(title=title, error=float(errors[at]), gain=float(gains[at]))

    @property
    def _has_parts_to_judge(self) -> bool:
        return not self._is_integer and not self._never_fires and self.varies

    @property
    def _peaks(self) -> Array:
        return np.asarray(np.maximum(-self._low, self._high))

    @property
    def _variation(self) -> Array:
        """The sum of squares of the float model's values, about their mean."""
        return np.asarray((self._squares - self._sum**2 / self._count).clip(min=0))

    @property
    def _covariation(self) -> Array:
        """The sum of products of the error and the float model's values, each about its mean."""
        return np.asarray(self._products - self._sum * self._errors / self._count)

    @property
    def _energy(self) -> Array:
        """The sum of squares of the float model's values, about zero."""
        return np.asarray(self._squares + self._origin * (2 * self._sum + self._count * self._origin))

    @property
    def _never_fires(self) -> bool:
        """Whether it is a probability that stays near no, or near yes. How it wavers there is of no use to anyone."""
        low = self._low.min()
        high = self._high.max()
        is_probability = low >= 0 and high <= 1
        return bool(is_probability and (high < MEANINGFUL or low > 1 - MEANINGFUL))


def tallied(pairs: Iterable[tuple[Tensors, Tensors]]) -> list[Tally]:
    """Tallies pairs of our outputs and the float model's. Outputs whose shape depends on the sample are left out."""
    tallies: list[Tally] | None = None
    for ours, theirs in pairs:
        if tallies is None:
            tallies = [Tally(name, value) for name, value in theirs.items() if value.size]
        tallies = [each for each in tallies if each.shape == theirs[each.name].shape == ours[each.name].shape]
        for tally in tallies:
            tally.add(ours[tally.name], theirs[tally.name])
    return tallies or []


def _by_channel(values: Array, axis: int) -> Array:
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)


def _root_of_ratio(error: float, scale: float) -> float:
    return float(np.sqrt(error / (scale if scale > 0 else 1)))
