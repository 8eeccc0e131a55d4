"""Errors of outputs whose meaning is unknown, against their size and against how much they vary between samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.regions import GRID, REGIONS, summed_by_cell

GAP = 8  # between the peaks of two channels, for them to count as different kinds of value
MEANINGFUL = 0.1  # smaller channels, such as classes that never occur, are not judged alone
FLOAT_NOISE = 1e-6  # of a value: what varies less is constant
FEWEST_VALUES, FEWEST_EVENTS = 12, 2.5  # a channel that fires only once or twice says too little
MOST_CHANNELS = 128  # a longer axis beside a shorter one holds positions
LOST, OUTLYING = 0.9, 3  # a lost channel's error: over its own variation, and over the error of a usual channel
LIVELY = 0.25  # of the usual variation, for a channel or a region to be judged alone
HUGE = 1e30  # the error of a value that is not finite


@dataclass(frozen=True)
class Group:
    """Channels along one axis of an output, or all of it."""

    title: str
    axis: int = 0
    channels: tuple[int, ...] | None = None

    def total(self, values: Array) -> float:
        return float((values if self.channels is None else values.take(self.channels, self.axis)).sum())


@dataclass(frozen=True)
class Deviation:
    title: str
    error: float  # over the float model's variation: 0 for equal, 1 for no better than a constant
    gain: float = 1.0  # how much of that variation comes through, which noise does not change


def groups(name: str, peaks: Array) -> Iterator[Group]:
    """The whole output, then channels so much smaller than the rest that int8 may round them away."""
    yield Group(name)
    for axis in range(peaks.ndim):
        along = _by_channel(peaks, axis).max(1, initial=0)
        ranked = np.sort(along)[::-1]
        below_gap = ranked[1:][ranked[1:] * GAP < ranked[:-1]]
        if len(below_gap) and below_gap[0] >= MEANINGFUL and ranked[0] > 1:
            small = np.flatnonzero(along <= below_gap[0]).tolist()
            yield Group(f"{name}, axis {axis}, {len(small)} small channels from {small[0]}", axis, tuple(small))


def signal_and_error(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Both are 0 where the float model gives no finite value."""
    signal = np.atleast_1d(theirs).astype(np.float64)
    finite = np.isfinite(signal)
    signal[~finite] = 0
    error = np.atleast_1d(ours) - signal
    error[~np.isfinite(error)] = HUGE
    return signal, error * finite


class Tally:
    """Running sums for each value of one output, so that memory does not grow with the samples."""

    def __init__(self, name: str, first: Array) -> None:
        self.name = name
        self.shape = first.shape
        self._is_integer = first.dtype.kind != "f"
        self._origin, _ = signal_and_error(first, first)  # sums of squares about zero would drown in an offset
        self._low, self._high, self._last = self._origin.copy(), self._origin.copy(), self._origin
        self._sum, self._squares, self._errors, self._squared_errors, self._products = np.zeros(
            (5, *self._origin.shape)
        )
        self._count = self._changes = self._mismatches = 0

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
        return bool((self._high - self._low > FLOAT_NOISE * self._peaks).any())

    def error_by_size(self) -> float:
        """That of the worst group, over its size."""
        energy = self._energy
        parts = groups(self.name, self._peaks)
        return max(_root_of_ratio(each.total(self._squared_errors), each.total(energy)) for each in parts)

    def deviations(self) -> Iterator[Deviation]:
        variation = self._variation
        covariation = self._covariation
        for group in groups(self.name, self._peaks):
            error, spread, energy = map(group.total, (self._squared_errors, variation, self._energy))
            if self._never_fires:
                yield Deviation(group.title, _root_of_ratio(error, MEANINGFUL**2 * self._count * variation.size))
            elif spread <= FLOAT_NOISE**2 * energy:
                yield Deviation(group.title, _root_of_ratio(error, energy))
            elif self._is_integer:  # they may be class numbers, which are not near or far
                yield Deviation(group.title, min(_root_of_ratio(error, spread), 2 * self._mismatches / self._changes))
            else:
                yield Deviation(group.title, _root_of_ratio(error, spread), 1 + group.total(covariation) / spread)

    def regions(self) -> Iterator[Deviation]:
        """The deviation of each region of a map in which the float model's values vary as they do elsewhere."""
        if self._is_integer or self._never_fires or not self.varies or len(self.shape) < 3:
            return
        down, across = sorted(np.argsort(self.shape, kind="stable")[-2:].tolist())
        if min(self.shape[down], self.shape[across]) < GRID:
            return
        others = tuple(axis for axis in range(len(self.shape)) if axis not in (down, across))
        variation = summed_by_cell(self._variation.sum(others))
        errors = summed_by_cell(self._squared_errors.sum(others))
        covariation = summed_by_cell(self._covariation.sum(others))
        for region in REGIONS:
            spread = region.total(variation)
            if spread > LIVELY * region.share * variation.sum():
                yield Deviation(
                    title=f"{self.name} {region.title}",
                    error=_root_of_ratio(region.total(errors), spread),
                    gain=1 + region.total(covariation) / spread,
                )

    def lost_channels(self) -> Iterator[Deviation]:
        """Those that vary as much as others do, and whose variation is gone. One of many hardly shows in the whole."""
        if self._is_integer or self._never_fires or not self.varies:
            return
        mean = self._origin + self._sum / self._count
        sums = (self._variation, self._squared_errors, self._covariation)
        swings = np.maximum(self._high - mean, mean - self._low) ** 2
        shortest = min((length for length in mean.shape if length > 1), default=0)
        longest = max(mean.shape) if mean.ndim > 3 else max(shortest, MOST_CHANNELS)  # a map may lose a row or a column
        for axis, length in enumerate(mean.shape):
            if not 1 < length <= longest or self._count * mean.size < FEWEST_VALUES * length:
                continue
            spreads, squares, products = (_by_channel(each, axis).sum(1) for each in sums)
            often = spreads > FEWEST_EVENTS * _by_channel(swings, axis).max(1)
            lively = np.flatnonzero(often & (spreads >= max(LIVELY * np.median(spreads), spreads.mean() / GAP**2)))
            errors = np.sqrt(squares[lively] / spreads[lively])
            gains = 1 + products[lively] / spreads[lively]
            least = max(LOST, min(OUTLYING * np.median(errors), OUTLYING)) if len(lively) > 2 else LOST
            for at in np.flatnonzero((errors > least) & ((gains < 0.5) | (errors > 2 * least))):
                yield Deviation(f"{self.name}, axis {axis}, channel {lively[at]}", float(errors[at]), float(gains[at]))

    @property
    def _peaks(self) -> Array:
        return np.asarray(np.maximum(-self._low, self._high))

    @property
    def _variation(self) -> Array:
        return np.asarray((self._squares - self._sum**2 / self._count).clip(min=0))

    @property
    def _covariation(self) -> Array:
        """Of the error with the float model's values."""
        return np.asarray(self._products - self._sum * self._errors / self._count)

    @property
    def _energy(self) -> Array:
        return np.asarray(self._squares + self._origin * (2 * self._sum + self._count * self._origin))

    @property
    def _never_fires(self) -> bool:
        """A probability that stays near no, or near yes. How it wavers there is of no use to anyone."""
        low = self._low.min()
        high = self._high.max()
        return bool(low >= 0 and high <= 1 and (high < MEANINGFUL or low > 1 - MEANINGFUL))


def tallied(pairs: Iterable[tuple[Tensors, Tensors]]) -> list[Tally]:
    """From our outputs and the float model's. Those whose shape depends on the sample are left out."""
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
