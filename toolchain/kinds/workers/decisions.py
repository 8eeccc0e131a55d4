"""Holds a variant to the float model's decisions along recordings, where one answer fills most of the time.

A wake word is heard in one window of a thousand, so a variant that never wakes agrees on nearly all of them. The
answers that are not the usual one are therefore judged by themselves.
"""

import math
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.scale import Scale
from toolchain.kinds.workers.thresholds import is_sure
from toolchain.records.dataset import FEWEST_TO_VALIDATE

# With two answers, chance alone agrees on half of the windows. The gate is undecided from a drop of 0.2, as elsewhere.
TWO_ANSWERS = Scale(usual_drop=0.03, leeway=0.17)
SAME_RARE_ANSWER = 0.9
FEWEST_RARE_ANSWERS = 5  # of both models together, for them to be judged


def yes_or_no(ours: Array, theirs: Array, *, threshold: float, recordings: Array) -> Measure:
    """Measures how often two models decide alike, from one probability for each window."""
    we_say_yes = ours > threshold
    they_say_yes = theirs > threshold
    measure = replace(Measure.of_means(agreement=we_say_yes == they_say_yes), scale=TWO_ANSWERS)
    sure = is_sure(theirs, threshold)
    return with_rare_answers(measure, ours=we_say_yes, theirs=they_say_yes, sure=sure, recordings=recordings)


def with_rare_answers(measure: Measure, *, ours: Array, theirs: Array, sure: Array, recordings: Array) -> Measure:
    """Adds the check of the answers other than the float model's usual one, and the doubt that it gives too few.

    The arrays have a value for each window. `sure` says where the float model's answer is no near tie.
    """
    answers, counts = np.unique(theirs, return_counts=True)
    usual = answers[counts.argmax()]
    we_depart = sure & (ours != usual)
    they_depart = sure & (theirs != usual)
    checks = list(measure.checks)
    departures = int(we_depart.sum() + they_depart.sum())
    if departures >= FEWEST_RARE_ANSWERS:
        shared = int((they_depart & (ours == theirs)).sum())
        checks.append(
            Check(
                name=f"the windows with {_other_than(usual)}",
                value=2 * shared / departures,
                least=SAME_RARE_ANSWER,
                count=len(np.unique(recordings[we_depart | they_depart])),
            )
        )
    doubt = too_rare(they_depart, recordings, what=_other_than(usual))
    return replace(measure, checks=checks, doubt=doubt or measure.doubt)


def too_rare(happens: Array, recordings: Array, *, what: str) -> str | None:
    """Returns a doubt if the windows in which something `happens` lie in too few recordings to judge a variant by."""
    count = len(np.unique(recordings))
    found = len(np.unique(recordings[happens]))
    needed = min(FEWEST_TO_VALIDATE, math.ceil(count / 2))
    if found >= needed:
        return None
    share = f"only {found}" if found else "none"
    return (
        f"The float model gives {what} in {share} of the {count:,} recordings, and agreeing on the rest proves "
        f"nothing. It takes {needed} or more."
    )


def _other_than(usual: np.generic) -> str:
    if usual.dtype == bool:
        return "a no" if usual else "a yes"
    return f"an answer other than class {usual}"
