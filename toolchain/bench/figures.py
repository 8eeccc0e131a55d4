"""Works out the figures that are recorded of timings, and whether two sets of them differ."""

import math
from collections.abc import Sequence
from statistics import fmean, pstdev, variance

from toolchain.records.codec import Record

# Student's t at 97.5%, for 1 to 10 degrees of freedom.
STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
BUSY_CORES = 0.3  # used by other processes, past which a timing is in doubt


def percentile(values: Sequence[float], percent: float) -> float:
    """Returns a percentile, interpolated linearly between neighbours as numpy's is."""
    ordered = sorted(values)
    position = (len(values) - 1) * percent / 100
    low = ordered[math.floor(position)]
    high = ordered[math.ceil(position)]
    return low + (high - low) * (position % 1)


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def latency(seconds: Sequence[float]) -> dict[str, float]:
    """Returns the statistics of some requests' times, by the names of their fields in `Figures`."""
    ms = sorted(1000 * each for each in seconds)
    marks = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}
    figures = {f"{name}_ms": percentile(ms, percent) for name, percent in marks.items()}
    figures |= {"mean_ms": fmean(ms), "stdev_ms": pstdev(ms)}
    figures["spread"] = (percentile(ms, 75) - percentile(ms, 25)) / figures["median_ms"]
    return {name: rounded(value) for name, value in figures.items()}


class Ratio(Record):
    """Holds the ratio of a new figure to an old one, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_noise(self) -> bool:
        return self.low <= 1 <= self.high


def ratio(old: Sequence[float], new: Sequence[float]) -> Ratio:
    """Returns new over old, with Welch's interval on logarithms.

    Each value is a whole round, since requests in one process are not independent.
    """
    sides = [[math.log(value) for value in side] for side in (old, new)]
    shift = fmean(sides[1]) - fmean(sides[0])
    errors = [variance(side) / len(side) for side in sides]
    margin = 0.0
    if any(errors):
        freedom = sum(errors) ** 2 / sum(error**2 / (len(side) - 1) for error, side in zip(errors, sides, strict=True))
        margin = _student(max(1, int(freedom + 1e-9))) * math.sqrt(sum(errors))
    return Ratio(value=math.exp(shift), low=math.exp(shift - margin), high=math.exp(shift + margin))


def _student(freedom: int) -> float:
    """Returns Student's t at 97.5%: from the table, or past its end from a series."""
    if freedom <= len(STUDENT):
        return STUDENT[freedom - 1]
    return 1.96 + 2.37 / freedom + 3 / freedom**2
