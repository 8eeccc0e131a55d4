"""Keeps the toolkit from rounding our weights a second time, which would undo learning and bias correction.

It gets them as floats, and takes a range for each channel. With the ends of a grid that they lie on, it finds the same
integers again.
"""

from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array

LOWEST = -128
HIGHEST = 127
TOLERANCE = 0.01 / HIGHEST  # of a channel's largest weight
GLIMPSE = 32  # values of a channel, which rule out most steps cheaply


@dataclass(frozen=True)
class Ends:
    """The range of each channel, or of the whole tensor."""

    low: Array
    high: Array


def lossless_ends(values: Array, theirs: Ends, ours: Ends | None) -> Ends:
    """Chooses ranges for a weight of the toolkit's graph, with which int8 holds its values exactly.

    `ours` are those of the weight with that name, if we have one. A channel that the toolkit has renamed, moved or
    scaled gets the finest symmetric grid that it lies on. One that lies on none keeps `theirs`.
    """
    count = len(theirs.low)
    low = np.array(theirs.low, np.float64)
    high = np.array(theirs.high, np.float64)
    for channels in _by_channel(values, count):
        steps = _finest_steps(channels)
        low = np.where(steps > 0, LOWEST * steps, low)
        high = np.where(steps > 0, HIGHEST * steps, high)
    if ours is not None and ours.low.size in (1, count):
        steps = np.broadcast_to((ours.high - ours.low).ravel() / (HIGHEST - LOWEST), count)
        for channels in _by_channel(values, count):
            fits = _lie_on(channels, steps, 0.01 * steps)
            fits &= channels.min(1) >= ours.low.ravel() - steps / 2
            fits &= channels.max(1) <= ours.high.ravel() + steps / 2
            low = np.where(fits, ours.low.ravel(), low)
            high = np.where(fits, ours.high.ravel(), high)
    return Ends(low, high)


def _by_channel(values: Array, count: int) -> list[Array]:
    """Lays the values out with a row for each channel. Those of a transposed convolution are on the second axis."""
    if count == 1:
        return [values.reshape(1, -1)]
    axes = [axis for axis, size in enumerate(values.shape[:2]) if size == count]
    return [np.moveaxis(values, axis, 0).reshape(count, -1) for axis in reversed(axes)]


def _finest_steps(channels: Array) -> Array:
    """Finds for each row the smallest step of which all its values are int8 multiples, or else 0."""
    peaks = np.abs(channels).max(1, initial=0).astype(np.float64)
    steps = np.zeros(len(channels))
    for largest in (*range(HIGHEST, 0, -1), -LOWEST):
        rows = np.flatnonzero((steps == 0) & (peaks > 0))
        if largest > HIGHEST:  # which only a negative weight can reach
            rows = rows[channels[rows].max(1, initial=0) < peaks[rows]]
        for columns in (slice(GLIMPSE), slice(None)):
            rows = rows[_lie_on(channels[rows, columns], peaks[rows] / largest, TOLERANCE * peaks[rows])]
        steps[rows] = peaks[rows] / largest
    return steps


def _lie_on(channels: Array, steps: Array, tolerances: Array) -> Array:
    integers = channels / steps[:, None]
    return np.asarray(np.abs(integers - integers.round()).max(1, initial=0) * steps < tolerances)
