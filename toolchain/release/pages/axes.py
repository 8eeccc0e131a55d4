"""Maps values to places in a plot."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An axis that runs from `start` to `end` in the plot. Calling it gives a value's place."""

    ticks: list[float]  # the first and the last are its ends
    start: float
    end: float
    scale: Callable[[float], float] = float  # what is evenly spaced

    def __call__(self, value: float) -> float:
        low = self.ticks[0]
        high = self.ticks[-1]
        value = min(max(value, low), high)
        share = (self.scale(value) - self.scale(low)) / (self.scale(high) - self.scale(low))
        return round(self.start + share * (self.end - self.start), 1)


def linear(values: Iterable[float], start: float, end: float) -> Axis:
    """Returns an even axis between round numbers that enclose the values."""
    every = list(values)
    low = min(every)
    high = max(every)
    rough = max(high - low, 0.004) / 4
    step = next(each for each in _round_numbers(rough) if each >= rough)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [round(count * step, 9) for count in range(first, last + 1)]
    return Axis(ticks=ticks, start=start, end=end)


def logarithmic(values: Iterable[float], start: float, end: float) -> Axis:
    every = [max(value, 1e-6) for value in values]
    ticks = _round_numbers(min(every) / 1.05, decades=14)
    first = max(at for at, each in enumerate(ticks) if each <= min(every) / 1.05)
    last = next((at for at, each in enumerate(ticks) if each >= max(every) * 1.05), len(ticks) - 1)
    return Axis(ticks=ticks[first : last + 1], start=start, end=end, scale=math.log)


def square_root(values: Iterable[float], start: float, end: float) -> Axis:
    """Returns an axis from zero that has room for small values beside large ones."""
    highest = max(*values, 0.001)
    ticks = _round_numbers(highest / 100, decades=4)
    last = next(at for at, each in enumerate(ticks) if each >= highest)
    return Axis(ticks=[0.0, *ticks[last - 4 : last + 1]], start=start, end=end, scale=math.sqrt)


def _round_numbers(value: float, decades: int = 2) -> list[float]:
    """Lists 1, 2, 5, 10 and so on, from the power of ten below the value."""
    power = math.floor(math.log10(value))
    return [float(f"{digit}e{power + more}") for more in range(decades) for digit in (1, 2, 5)]
