"""The gate's second test: each part of the answers agrees with the float model's, however small a part it is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from toolchain.data.records import Array

# The least agreement. Beside each is the lowest of the sound int8 models in docs/validation.md.
SAME_ANSWER = 0.85  # 0.90
SAME_CONFIDENCE = 0.8  # 0.94
BOXES_FOUND, BOX_SCORES = 0.9, 0.9  # 0.98, 0.94
CLASS_BOXES_FOUND, CLASS_BOX_SCORES = 0.8, 0.7  # the boxes of one class often lie in one image, and err together
BOX_OVERLAP = {"small": 0.78, "medium": 0.85, "large": 0.85}  # 0.88, 0.92, 0.94
SAME_DIRECTION = 0.8
VALUES, UNKNOWN_VALUES = 0.5, 0.6  # the second is for a model whose task tells nothing of what they mean
ANSWERED_VALUES = 0.3  # 0.50. Of the output that the task's own checks speak for: most of a thousand logits are noise
GAIN = 0.85  # 0.90

FEWEST = 3  # samples or boxes, for one of several like parts to be judged
CHANCE = 0.1  # bounds the chance that bad luck fails any of several like parts that lie just at their limit
USUAL_SPREAD = 0.2  # of a ratio between samples. It counts as one more sample, since few may agree by luck


@dataclass(frozen=True)
class Check:
    name: str
    value: float  # 1 for full agreement
    least: float
    count: int
    variance: float | None = 0.0  # between samples. None where `value` is a share of them
    rivals: int = 1  # the like parts, among which this one may be the unlucky one

    @classmethod
    def of_share(cls, name: str, kept: Array, least: float, weights: Array | None = None) -> "Check":
        return cls(name, float(np.average(kept, weights=weights)) if len(kept) else 1.0, least, len(kept), None)

    @classmethod
    def of_mean(cls, name: str, values: Array, least: float, spread: float = USUAL_SPREAD) -> "Check":
        mean = float(values.mean()) if len(values) else 1.0
        variance = (float(((values - mean) ** 2).sum()) + spread**2) / max(len(values), 1)
        return cls(name, mean, least, len(values), variance)

    @property
    def passed(self) -> bool:
        """It fails where it is further below its limit than luck explains, by Chernoff's bound."""
        if self.value >= self.least:
            return True
        if self.variance is None:
            surprise = _divergence(self.value, self.least) + _divergence(1 - self.value, 1 - self.least)
        else:
            surprise = (self.least - self.value) ** 2 / (2 * self.variance) if self.variance else math.inf
        return self.count * surprise <= math.log(self.rivals / CHANCE)


def alike(checks: Iterable[Check]) -> list[Check]:
    """One check for each class or size that has enough samples."""
    enough = [each for each in checks if each.count >= FEWEST]
    return [replace(each, rivals=len(enough)) for each in enough]


def _divergence(seen: float, expected: float) -> float:
    return seen * math.log(seen / max(expected, 1e-12)) if seen > 0 else 0.0
