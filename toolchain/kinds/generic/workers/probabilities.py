"""Finds, among outputs of unknown meaning, those that are one probability for each window of a recording.

Such an output is a voice detector's or a wake word's. Its users act on which side of one half it lies.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.decisions import yes_or_no
from toolchain.kinds.workers.metric import Case, Measure

THRESHOLD = 0.5
CLEAR = 0.1  # from 0 or from 1
MOSTLY = 0.5  # of a detector's probabilities are clear. Those of a model that measures something are not
SUM_SLACK = 0.02  # of a softmax over two classes


class Probabilities:
    """Gathers both models' probabilities, a window at a time."""

    def __init__(self, references: Iterable[Tensors], recordings: Array) -> None:
        self._recordings = recordings
        found: dict[str, list[float]] | None = None
        outputs: Tensors = {}
        for outputs in references:
            if found is None:
                found = {name: [] for name in outputs}
            found = {name: seen for name, seen in found.items() if _is_probability(outputs[name])}
            if not found:
                break
            for name, seen in found.items():
                seen.append(_last(outputs[name]))
        found = found or {}
        self._ours: dict[str, list[float]] = {name: [] for name in found}
        self._theirs: dict[str, list[float]] = {name: [] for name in found}
        self._is_detector = len(outputs) == 1 and any(map(_are_mostly_clear, found.values()))

    def add(self, case: Case) -> None:
        for name in self._ours:
            self._ours[name].append(_last(case.outputs[name]))
            self._theirs[name].append(_last(case.reference[name]))

    def applied_to(self, by_values: Measure) -> Measure:
        """Judges a detector by its decisions. Any other model keeps its score, and its decisions are checked too."""
        checks = list(by_values.checks)
        for name in self._ours:
            ours = np.array(self._ours[name])
            theirs = np.array(self._theirs[name])
            decisions = yes_or_no(ours, theirs, threshold=THRESHOLD, recordings=self._recordings)
            if self._is_detector:
                return decisions
            same = decisions.as_check("the same side of one half", count=len(np.unique(self._recordings)))
            checks += [replace(each, name=f"output {name}, {each.name}") for each in (same, *decisions.checks)]
        return replace(by_values, checks=checks)


def _is_probability(values: Array) -> bool:
    """Tells whether values are one probability, or two that add up to 1."""
    if values.dtype.kind != "f" or values.size not in (1, 2) or not all(0 <= each <= 1 for each in values.flat):
        return False
    return values.size == 1 or abs(float(values.sum()) - 1) <= SUM_SLACK


def _last(values: Array) -> float:
    return float(values.flat[-1])


def _are_mostly_clear(probabilities: list[float]) -> bool:
    distances = np.abs(np.array(probabilities) - THRESHOLD)
    return bool((distances >= THRESHOLD - CLEAR).mean() >= MOSTLY)
