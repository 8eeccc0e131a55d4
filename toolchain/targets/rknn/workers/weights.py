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
    settled = np.zeros(count, bool)
    layouts = _by_channel(values, count)
    if ours is not None and ours.low.size in (1, count):
        our_low = np.broadcast_to(ours.low.ravel(), count)
        our_high = np.broadcast_to(ours.high.ravel(), count)
        for channels in layouts:
            settled |= _lie_between(channels, our_low, our_high)
        low[settled] = our_low[settled]
        high[settled] = our_high[settled]
    for channels in layouts:
        rows = np.flatnonzero(~settled)
        steps = _finest_steps(channels[rows])
        found = rows[steps > 0]
        low[found] = LOWEST * steps[steps > 0]
        high[found] = HIGHEST * steps[steps > 0]
        settled[found] = True
    return Ends(low, high)


def _lie_between(channels: Array, low: Array, high: Array) -> Array:
    """Tells for each row whether it lies on the 8-bit grid with these ends."""
    steps = (high - low) / (HIGHEST - LOWEST)
    is_within = (channels.min(1) >= low - steps / 2) & (channels.max(1) <= high + steps / 2)
    return np.asarray(is_within & _lie_on(channels, steps, 0.01 * steps))


def _by_channel(values: Array, count: int) -> list[Array]:
    """Lays the values out with a row for each channel. Those of a transposed convolution are on the second axis."""
    if count == 1:
        return [values.reshape(1, -1)]
    axes = [axis for axis, size in enumerate(values.shape[:2]) if size == count]
    return [np.moveaxis(values, axis, 0).reshape(count, -1) for axis in axes]


def _finest_steps(channels: Array) -> Array:
    """Finds for each row the smallest step of which all its values are int8 multiples, or else 0."""
    peaks = np.abs(channels).max(1, initial=0).astype(np.float64)
    steps = np.zeros(len(channels))
    for largest in (*range(HIGHEST, 0, -1), -LOWEST):
        rows = np.flatnonzero((steps == 0) & (peaks > 0))
        if not rows.size:
            break
        if largest > HIGHEST:  # which only a negative weight can reach
            rows = rows[channels[rows].max(1, initial=0) < peaks[rows]]
        for columns in (slice(GLIMPSE), slice(None)):
            rows = rows[_lie_on(channels[rows, columns], peaks[rows] / largest, TOLERANCE * peaks[rows])]
        steps[rows] = peaks[rows] / largest
    return steps


def _lie_on(channels: Array, steps: Array, tolerances: Array) -> Array:
    integers = channels / steps[:, None]
    return np.asarray(np.abs(integers - integers.round()).max(1, initial=0) * steps < tolerances)
