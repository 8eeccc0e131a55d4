"""The integers that stand for real values: a scale and a zero point, for a whole tensor or for each channel."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from toolchain.board.arrays import Array

Range = tuple[float, float]

Width = TypeVar("Width", float, Array)

RANGE_BITS = 6


@dataclass(frozen=True, eq=False)
class Grid:
    """The values that a tensor's integers stand for: real = (integer - zero_point) * scale.

    The integers have the type of the zero point.
    """

    scale: Array
    zero_point: Array
    axis: int | None = None  # along which each channel has a scale of its own

    @classmethod
    def spanning(cls, low: float, high: float, *, bits: int = 8, symmetric: bool = False) -> "Grid":
        """Makes the finest grid that holds this range, and zero."""
        low = min(low, 0.0)
        high = max(high, 0.0)
        steps = (1 << bits) - 1
        if symmetric:
            scale = max(-low, high) / (steps // 2) or 1
            return cls(scale=np.array(scale, np.float32), zero_point=np.array(0, f"int{bits}"))
        scale = (high - low) / steps or 1
        return cls(scale=np.array(scale, np.float32), zero_point=np.array(round(-low / scale), f"uint{bits}"))

    @classmethod
    def under(cls, weights: Array) -> "Grid | None":
        """Finds the per-tensor grid on which these values already lie, if there is one."""
        values = np.union1d(weights, [0]).astype(np.float64)
        if not 1 < len(values) <= 256:
            return None
        span = values[-1] - values[0]
        steps = round(span / np.diff(values).min())
        integers = values * steps / span
        if steps > 255 or np.abs(integers - integers.round()).max() > 0.01:
            return None
        zero_point = 255 - round(integers[-1])
        return cls(scale=np.array(span / steps, np.float32), zero_point=np.array(zero_point, np.uint8))

    @property
    def bits(self) -> int:
        return 8 * self.zero_point.dtype.itemsize

    @property
    def ends(self) -> tuple[Array, Array]:
        """The lowest and the highest real value, of each channel if it has several."""
        limits = np.iinfo(self.zero_point.dtype)
        zero_point = self.zero_point.astype(np.float64)
        return (limits.min - zero_point) * self.scale, (limits.max - zero_point) * self.scale

    @property
    def range(self) -> Range:
        low, high = self.ends
        return float(low.min()), float(high.max())

    def rounded(self, values: Array) -> "Rounded":
        """Rounds each value to its nearest integer, and clips those beyond the ends."""
        limits = np.iinfo(self.zero_point.dtype)
        steps = np.rint(values.astype(np.float64) / self.beside(self.scale, values))
        integers = steps + self.beside(self.zero_point, values)
        return Rounded(grid=self, integers=np.asarray(integers.clip(limits.min, limits.max), self.zero_point.dtype))

    def beside(self, parameter: Array, values: Array) -> Array:
        """Lays out the scale or the zero point so that it broadcasts over the values."""
        return parameter.reshape([-1 if axis == self.axis else 1 for axis in range(values.ndim)])


@dataclass(frozen=True, eq=False)
class Rounded:
    """A constant as a chip stores it."""

    grid: Grid
    integers: Array

    @property
    def values(self) -> Array:
        """The real values that the integers stand for."""
        grid = self.grid
        steps = self.integers.astype(np.float64) - grid.beside(grid.zero_point, self.integers)
        return np.asarray(steps * grid.beside(grid.scale, self.integers), np.float32)


def snapped(low: float, high: float) -> Range:
    """Widens a range to a coarse grid: float kernels differ between CPUs in their last bits, and scales should not."""
    _, exponent = math.frexp(max(-low, high))
    step = 2.0 ** (exponent - RANGE_BITS)
    return math.floor(low / step + 1e-3) * step, math.ceil(high / step - 1e-3) * step


def rounding_noise(width: Width, steps: int = 255) -> Width:
    """Gives the variance of the error that rounding adds to values that are spread over a range of this width."""
    return (width / steps) ** 2 / 12
