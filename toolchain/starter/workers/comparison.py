"""Chooses among the values of one setting by their scores on the same images, and says how sure the choice is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.starter.requests import Basis, Finding
from toolchain.starter.workers.setups import Rows

RESAMPLES = 200
SURE = 0.975  # a value is shown to be better if it is ahead in this share of them
LIKELY = 0.75
FIRST_ROUND = 16  # images
FAR_BEHIND = 0.5  # of the best score


@dataclass(frozen=True, kw_only=True)
class Margin:
    """How far one value must be ahead of another."""

    share: float  # of paired bootstrap resamples
    ratio: float = 1.0  # of their scores

    def is_reached(self, ours: Measure, theirs: Measure, samples: int) -> bool:
        """Tells whether our score on so many samples is this far ahead of theirs."""
        if _score(ours) <= max(_score(theirs), self.ratio * _score(theirs)):
            return False
        if self.share == 0:
            return True
        draws = np.random.default_rng(0).multinomial(samples, np.full(samples, 1 / samples), RESAMPLES)
        return bool(np.mean([ours.weighted(each) > theirs.weighted(each) for each in draws]) >= self.share)


ANY_LEAD = Margin(share=0)
OUT_OF_REACH = Margin(share=SURE, ratio=1 / FAR_BEHIND)


def choose_best(
    names: Sequence[str],
    measure: Callable[[str, Rows], Measure | BuildError],
    rows: Rows,
    *,
    to_overrule: Margin,
    to_show: Margin | None,
    is_first_usual: bool,
) -> Finding | None:
    """Chooses the first name, unless the best is ahead of it by `to_overrule`. Returns None if none can be scored.

    The choice counts as shown if it is ahead of every other by `to_show`. One that is soon far behind is dropped.
    """
    running = _still_running(names, measure, rows[:FIRST_ROUND]) if len(rows) >= 2 * FIRST_ROUND else names
    measures = _readable({name: measure(name, rows) for name in running})
    if not measures:
        return None
    ranked = sorted(measures, key=lambda name: -_score(measures[name]))
    first = next(iter(measures))
    chosen = ranked[0] if to_overrule.is_reached(measures[ranked[0]], measures[first], len(rows)) else first

    rivals = [measures[name] for name in ranked if name != chosen]
    basis: Basis = "guess"
    if to_show and len(names) > 1 and all(to_show.is_reached(measures[chosen], each, len(rows)) for each in rivals):
        basis = "evidence"
    elif chosen == names[0] and is_first_usual:
        basis = "usual"
    elif len(names) > 1 and all(_score(measures[chosen]) > _score(each) for each in rivals):
        basis = "best"
    scores = {name: round(_score(measures[name]), 4) for name in ranked}
    return Finding(chosen=chosen, basis=basis, scores=scores, others=len(names) - len(scores))


def _still_running(names: Sequence[str], measure: Callable[[str, Rows], Measure | BuildError], rows: Rows) -> list[str]:
    """Drops those that are out of reach of the best. One that cannot be scored on so few images stays."""
    measures = _readable({name: measure(name, rows) for name in names}) if len(names) > 1 else {}
    best = max(measures.values(), key=_score, default=None)
    if best is None or best.doubt:
        return list(names)
    return [
        name for name in names if name not in measures or not OUT_OF_REACH.is_reached(best, measures[name], len(rows))
    ]


def _readable(measures: Mapping[str, Measure | BuildError]) -> dict[str, Measure]:
    return {name: each for name, each in measures.items() if isinstance(each, Measure)}


def _score(measure: Measure) -> float:
    return float(np.nan_to_num(measure.headline))
