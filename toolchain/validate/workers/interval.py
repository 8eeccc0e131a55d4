"""How far a measured drop could be from the true one, given how few pictures it was measured on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.metric import Measure

RESAMPLES = 400
RULE_OF_THREE = 3  # what none of n pictures shows may still hold for 3 in n, with 95% confidence


@dataclass(frozen=True, kw_only=True)
class Interval:
    """A measured drop, with its 95% interval."""

    drop: float
    pictures: int
    # By how much the true drop may exceed or fall short of the measured one:
    above: float = 0.0  # as the pictures differ from each other
    below: float = 0.0
    unseen: float = 0.0  # if the variant fails wholly on pictures of a kind that the set lacks

    @property
    def low(self) -> float:
        return _rounded(self.drop - self.below)

    @property
    def high(self) -> float:
        return _rounded(self.drop + max(self.above, self.unseen))

    def holds(self, limit: float) -> bool:
        """Tells whether the true drop could lie on either side of the limit."""
        return self.low <= limit < self.high

    def pictures_to_clear(self, limit: float) -> int | None:
        """Estimates how many pictures would take the interval off the limit, if the drop stayed as it is.

        Returns None for a drop that lies right at the limit.
        """
        gap = round(abs(limit - self.drop), 6)
        if not gap:
            return None
        reach = self.below if self.drop > limit else self.above
        factor = (reach / gap) ** 2  # an interval narrows with the root of the count
        if self.drop < limit:
            factor = max(factor, self.unseen / gap)
        needed = max(self.pictures + 1, self.pictures * factor)
        step = 10 ** max(0, int(math.log10(needed)) - 1)  # two digits are as many as it can claim
        return int(math.ceil(round(needed / step, 6)) * step)


def drop_interval(floats: Measure, ours: Measure, pictures: Sequence[int]) -> Interval:
    """Estimates the interval of the drop from the float model's score to ours."""
    count = len(set(pictures))
    drop = round(floats.headline - ours.headline, 6)
    drops = resampled_differences(floats, ours, pictures)
    if len(drops):
        low, high = np.percentile(drops, [2.5, 97.5])
    else:
        high = ours.scale.at_stake(ours.scale.best)
        low = -high
    return Interval(
        drop=drop,
        pictures=count,
        above=max(0.0, float(high) - drop),
        below=max(0.0, drop - float(low)),
        unseen=unseen_loss(ours.scale.at_stake(ours.headline), count),
    )


def unseen_loss(at_stake: float, pictures: int) -> float:
    """Gives how much may be lost on pictures of a kind that none of these is, if each of those loses `at_stake`."""
    return at_stake * min(1.0, RULE_OF_THREE / pictures)


def resampled_differences(first: Measure, second: Measure, pictures: Sequence[int]) -> Array:
    """Returns the first score less the second on each of some resampled sets, which is a paired bootstrap.

    `pictures` has a number for each sample. Samples with one number are drawn together.
    """
    numbers, picture_of = np.unique(pictures, return_inverse=True)
    random = np.random.default_rng(0)
    differences = np.empty(RESAMPLES)
    for draw in range(RESAMPLES):
        drawn = random.integers(len(numbers), size=len(numbers))
        times = np.bincount(drawn, minlength=len(numbers))[picture_of]
        differences[draw] = first.weighted(times) - second.weighted(times)
    return differences[np.isfinite(differences)]  # a draw may hold no labelled object


def _rounded(end: float) -> float:
    return round(end, 4) + 0.0  # adding zero takes the sign off -0.0
