"""Each channel's extremes, and how far beyond them an unseen sample may go.

Late in a network, a channel may stay small on every calibration sample, and be among the largest on the next. To
enlarge it would clip just what that sample has to say. The gap between the two largest samples shows the risk.
"""

import math

import numpy as np

from toolchain.board.arrays import Array

QUANTILE = 0.95  # of the channels, whose gap the headroom covers
MOST_HEADROOM = 8.0
FEW_PIXELS = 49


def peak_weight(pixels: int) -> float:
    """Tells how much a clipped peak matters, from 0 to 1. In a large map it is a small part of what the map says."""
    return min(1.0, math.sqrt(FEW_PIXELS / pixels))


class Extremes:
    """The two lowest and the two highest values of each channel, each from a different sample."""

    def __init__(self) -> None:
        self._pixels = 1
        self._depths = _TopTwo()
        self._heights = _TopTwo()

    @property
    def low(self) -> Array:
        return -self._depths.first

    @property
    def high(self) -> Array:
        return self._heights.first

    def add(self, *, low: Array, high: Array, pixels: int) -> None:
        """Takes one sample's extremes, each of so many values."""
        self._pixels = pixels
        self._depths.add(-low)
        self._heights.add(high)

    def headroom(self, mean: Array) -> float:
        """Gives the factor by which a channel's reach from its mean may grow, in quarter octaves."""
        first = np.maximum(self._heights.first - mean, self._depths.first + mean)
        second = np.maximum(self._heights.second - mean, self._depths.second + mean)
        varies = (first > 0) & np.isfinite(second)
        if not varies.any():
            return 1.0
        gaps = first[varies] / np.maximum(second[varies], first[varies] / MOST_HEADROOM)
        octaves = np.log2(np.quantile(gaps, QUANTILE)) * peak_weight(self._pixels)
        return float(2 ** (np.round(4 * octaves) / 4))


class _TopTwo:
    def __init__(self) -> None:
        self.first: Array = np.array([-np.inf], np.float32)
        self.second: Array = np.array([-np.inf], np.float32)

    def add(self, values: Array) -> None:
        self.second = np.maximum(self.second, np.minimum(self.first, values))
        self.first = np.maximum(self.first, values)
