"""The gate's second test: each part of the answers agrees with the float model's, however small a part it is."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolchain.board.arrays import Array

# Beside each limit, here and in the metrics, is the lowest agreement of the sound int8 models in the manual.
SAME_ANSWER = 0.85  # 0.90

FEWEST = 3  # samples or boxes, for one of several like parts to be judged
CHANCE = 0.1  # bounds the chance that bad luck fails any of several like parts that lie just at their limit
USUAL_SPREAD = 0.2  # of a ratio between samples. It counts as one more sample, since few may agree by luck


@dataclass(frozen=True)
class Check:
    """One agreement between a variant and the float model, with the least that it may be."""

    name: str
    value: float  # 1 for full agreement
    least: float
    count: int  # of the samples or objects that it was measured on
    variance: float | None = 0.0  # between samples. None where `value` is a share of them
    rivals: int = 1  # the like parts, among which this one may be the unlucky one

    @classmethod
    def of_share(
        cls, name: str, kept: Array, least: float, weights: Array | None = None, *, recordings: Array | None = None
    ) -> "Check":
        """Makes the check of the share of samples for which `kept` is true.

        Where the samples are windows, `recordings` says which each is of, and those are counted as the evidence.
        """
        share = float(np.average(kept, weights=weights)) if len(kept) else 1.0
        count = len(kept if recordings is None else np.unique(recordings))
        return cls(name=name, value=share, least=least, count=count, variance=None)

    @classmethod
    def of_mean(
        cls, name: str, values: Array, least: float, spread: float = USUAL_SPREAD, *, recordings: Array | None = None
    ) -> "Check":
        """Makes the check of the mean of a value for each sample. `recordings` are as for `of_share`."""
        mean = float(values.mean()) if len(values) else 1.0
        if recordings is not None:
            _, positions = np.unique(recordings, return_inverse=True)
            values = np.bincount(positions, weights=values) / np.bincount(positions)
        squares = float(((values - mean) ** 2).sum())
        variance = (squares + spread**2) / max(len(values), 1)
        return cls(name=name, value=mean, least=least, count=len(values), variance=variance)

    @property
    def passed(self) -> bool:
        """Whether it is no further below its limit than luck explains, by Chernoff's bound."""
        if self.value >= self.least:
            return True
        if self.variance is None:
            surprise = _divergence(self.value, self.least) + _divergence(1 - self.value, 1 - self.least)
        elif self.variance:
            surprise = (self.least - self.value) ** 2 / (2 * self.variance)
        else:
            surprise = math.inf
        return self.count * surprise <= math.log(self.rivals / CHANCE)


def alike(checks: Iterable[Check]) -> list[Check]:
    """Keeps those checks of classes, sizes or regions that have enough samples, and tells each how many they are."""
    enough = [each for each in checks if each.count >= FEWEST]
    return [replace(each, rivals=len(enough)) for each in enough]


def among(recordings: Array | None, chosen: Array) -> Array | None:
    """Returns the recordings of some of the samples, or None where the samples are no windows."""
    return None if recordings is None else recordings[chosen]


def confidence_checks(kept: Array, *, classes: Array, least: float, recordings: Array | None = None) -> Iterator[Check]:
    """Checks how much of its probability each of the float model's answers has `kept`: in all, and for each class."""
    title = "confidence in float's answers"
    yield Check.of_mean(title, kept, least, recordings=recordings)
    rows_by_class = {number: classes == number for number in np.unique(classes)}
    yield from alike(
        Check.of_mean(f"class {number}, {title}", kept[rows], least, recordings=among(recordings, rows))
        for number, rows in rows_by_class.items()
    )


def _divergence(seen: float, expected: float) -> float:
    """Returns one term of the Kullback-Leibler divergence between two shares."""
    return seen * math.log(seen / max(expected, 1e-12)) if seen > 0 else 0.0
