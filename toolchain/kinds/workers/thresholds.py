"""Checks for a model with a sigmoid for each class. A class counts wherever it says yes, not only where it is best."""

from collections.abc import Iterator

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import LEAST_PROBABILITY, TIE
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike, among


def is_sure(chances: Array, threshold: float) -> Array:
    """Tells which probabilities lie so far from the threshold that rounding should not take them across it."""
    return np.asarray(np.abs(_log_odds(chances) - _log_odds(np.array(threshold))) >= TIE)


def threshold_checks(
    ours: Array, theirs: Array, threshold: float = 0.5, *, recordings: Array | None = None
) -> Iterator[Check]:
    """Checks for each class that the two models say yes to the same samples. The arrays have a row for each sample."""
    we_say_yes = ours > threshold
    they_say_yes = theirs > threshold
    same = we_say_yes == they_say_yes
    sure = is_sure(theirs, threshold)

    def for_each_class(title: str, counted: Array) -> list[Check]:
        return alike(
            Check.of_share(
                f"class {number}, {title}", same[rows, number], SAME_ANSWER, recordings=among(recordings, rows)
            )
            for number, rows in enumerate(counted.T)
        )

    yield from for_each_class("the float model's yes given again", sure & they_say_yes)
    yield from for_each_class("a yes that float gives too", sure & we_say_yes)


def _log_odds(chances: Array) -> Array:
    within = chances.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.asarray(np.log(within / (1 - within)))
