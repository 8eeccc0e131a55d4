"""Checks for a model with a sigmoid for each class. A class counts wherever it says yes, not only where it is best."""

from collections.abc import Iterator

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import LEAST_PROBABILITY, TIE
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike


def is_sure(chances: Array, threshold: float) -> Array:
    return np.asarray(np.abs(_log_odds(chances) - _log_odds(np.array(threshold))) >= TIE)


def threshold_checks(ours: Array, theirs: Array, threshold: float = 0.5) -> Iterator[Check]:
    """Both have a row for each sample."""
    same = (ours > threshold) == (theirs > threshold)
    sure = is_sure(theirs, threshold)
    for side, title in ((theirs, "the float model's yes given again"), (ours, "a yes that float gives too")):
        counted = (sure & (side > threshold)).T
        yield from alike(
            Check.of_share(f"class {n}, {title}", same[rows, n], SAME_ANSWER) for n, rows in enumerate(counted)
        )


def _log_odds(chances: Array) -> Array:
    within = chances.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.asarray(np.log(within / (1 - within)))
