"""Finds a way to feed the float model that clearly beats the declared one, by successive halving.

Every candidate runs on a few labelled samples, and only the best go on to more. The winner is never used for the build:
it is a reason to give no verdict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.records.score import figure
from toolchain.validate.workers.evaluator import Evaluator
from toolchain.validate.workers.feedings import Feeding, FloatModel
from toolchain.validate.workers.interval import resampled_differences

SURE = 0.99  # the share of resampled sets on which a winner must be ahead
MOST_BYTES = 2**29  # of one candidate's outputs. No round is larger, where a task keeps them whole


@dataclass(frozen=True, kw_only=True)
class Round:
    """One step of the halving."""

    samples: int
    survivors: int  # the most that go on from it
    least_gain: float  # that they must have shown, as a multiple of a clear gain
    least_lead: float = 0.0  # the share of resampled sets on which they must have been ahead


ROUNDS = (
    Round(samples=16, survivors=4, least_gain=-3.5),  # one sample behind is no sign yet
    Round(samples=48, survivors=2, least_gain=0.25, least_lead=0.6),
    Round(samples=128, survivors=1, least_gain=1, least_lead=0.85),
    Round(samples=512, survivors=0, least_gain=1),
)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """How a candidate compares with the declared feeding on the same samples."""

    feeding: Feeding
    measure: Measure
    declared: Measure
    samples: int

    @property
    def gain(self) -> float:
        return self.measure.headline - self.declared.headline

    @cached_property
    def lead(self) -> float:
        """The share of resampled sets on which it is ahead."""
        gains = resampled_differences(self.measure, self.declared, range(self.samples))
        return float((gains > 0).mean()) if len(gains) else 0.0

    @property
    def is_clearly_better(self) -> bool:
        return not self.measure.doubt and self.gain >= self.declared.scale.clear_gain and self.lead >= SURE

    def survives(self, round_: Round) -> bool:
        least_gain = round_.least_gain * self.declared.scale.clear_gain
        return self.gain >= least_gain and (not round_.least_lead or self.lead >= round_.least_lead)

    def __str__(self) -> str:
        return what_it_scores(str(self.feeding), self.measure, declared=self.declared, samples=self.samples)


def what_it_scores(change: str, measure: Measure, *, declared: Measure, samples: int) -> str:
    """Says how the float model scores after a change to its settings."""
    after = figure(measure.headline, measure.scale.unit)
    before = figure(declared.headline, declared.scale.unit)
    return f"With {change}, it scores {after} on {samples:,} samples, not {before}."


def _simplest(trials: Sequence[Trial]) -> Trial:
    """Returns the winner with the fewest changes, among those that the best does not clearly beat.

    What a further change gains may be luck.
    """
    best = trials[0]
    as_good = (
        each for each in trials if each.is_clearly_better and not replace(best, declared=each.measure).is_clearly_better
    )
    return min(as_good, key=lambda each: len(each.feeding.changes))


def trial_rows(evaluator: Evaluator) -> list[int]:
    """Returns the row of one sample of each picture, in a seeded order."""
    _, first_rows = np.unique(evaluator.pictures, return_index=True)
    return list(np.random.default_rng(0).permutation(first_rows).tolist())


class FeedingSearch:
    """Tries feedings on ever more labelled samples."""

    def __init__(self, model: FloatModel, evaluator: Evaluator) -> None:
        self._model = model
        self._evaluator = evaluator
        sample_bytes = 1 + sum(each.nbytes for each in next(evaluator.references()).values())
        most = max(ROUNDS[0].samples, min(ROUNDS[-1].samples, MOST_BYTES // sample_bytes))
        self._rows = trial_rows(evaluator)[:most]
        wanted = set(self._rows)
        self._references = {row: each for row, each in enumerate(evaluator.references()) if row in wanted}

    def clearly_better(self, candidates: Sequence[Feeding]) -> Trial | None:
        """Returns the best of the candidates, if it is clearly better than the declared feeding."""
        outputs: dict[Feeding, dict[int, Tensors]] = {each: {} for each in candidates}
        for round_ in ROUNDS:
            rows = self._rows[: round_.samples]
            is_last = len(rows) == len(self._rows)
            declared = self._scored(self._model.declared, {row: self._references[row] for row in rows})
            if declared is None:  # these few hold no labelled object
                continue
            trials = self._trials(outputs, rows=rows, declared=declared)
            # The best of many on a few samples is often lucky, so the first round names a winner only if it must.
            may_decide = is_last or round_ is not ROUNDS[0]
            if may_decide and trials and trials[0].is_clearly_better:
                return _simplest(trials)
            survivors = [each.feeding for each in trials[: round_.survivors] if each.survives(round_)]
            if is_last or not survivors:
                break
            outputs = {each: outputs[each] for each in survivors}
        return None

    def _trials(self, outputs: dict[Feeding, dict[int, Tensors]], *, rows: list[int], declared: Measure) -> list[Trial]:
        """Runs each candidate on the rows that it lacks, and ranks them. One whose outputs cannot be read drops out."""
        samples = self._model.samples(rows)
        trials = []
        for feeding in tracked(outputs, f"trying other inputs on {len(rows)} samples", len(outputs)):
            known = outputs[feeding]
            new = {row: sample for row, sample in samples.items() if row not in known}
            try:
                kept = map(self._model.reader(feeding).kept, self._model.outputs(new, feeding))
                known.update(zip(new, kept, strict=True))
            except BuildError:
                continue
            if measure := self._scored(feeding, {row: known[row] for row in rows}):
                trials.append(Trial(feeding=feeding, measure=measure, declared=declared, samples=len(rows)))
        return sorted(trials, key=lambda each: -each.gain)

    def _scored(self, feeding: Feeding, outputs: dict[int, Tensors]) -> Measure | None:
        try:
            return self._evaluator.baseline_of(outputs, self._model.reader(feeding))
        except BuildError:
            return None
