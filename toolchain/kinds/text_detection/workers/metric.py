"""ICDAR 2015's F-score, as PaddleOCR computes it."""

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.comparison import Comparison
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.outlines import Outlines, shared_areas
from toolchain.kinds.workers.metric import Measure, MetricInput

SAME_LINE = 0.5  # intersection over union
NEAR_CHANCE = 0.05


def score(data: MetricInput) -> Measure:
    """Measures the F-score of the lines against labels, or else against the float model's lines."""
    assert data.picture is not None
    comparison = Comparison(Outlines(data.picture, data.settings))
    rows = []
    for case, ours, theirs in data.decoded():
        comparison.add(ours, theirs)
        if data.labelled:
            assert case.sample.size
            scene = Scene(*case.sample.size, data.picture)
            labels = [Box(*each) for each in case.label]
            truth = [scene.in_input(np.array(box.outline)) for box in labels]
            rows.append(_counted(ours[:, 6:], truth, np.array([box.crowd for box in labels], bool)))
        else:
            rows.append(_counted(ours[:, 6:], list(theirs[:, 6:]), np.zeros(len(theirs), bool)))

    def f_score(times: Array) -> float:
        right, given, wanted = times @ rows
        return float(2 * right / (given + wanted)) if given + wanted else 1.0

    right, given, wanted = np.sum(rows, 0).tolist()
    headline = f_score(np.ones(len(rows)))
    doubt = None if comparison.best_score else "The float model finds no text."
    if not data.labelled:
        return Measure(scores={"agreement": headline}, weighted=f_score, checks=list(comparison.checks()), doubt=doubt)
    if not wanted:
        raise BuildError("The labels hold no line of text, so there is nothing to measure.", "Check `labels`.")
    if headline <= NEAR_CHANCE:
        doubt = doubt or f"The float model's F-score is {headline:.3f}, near chance."
    scores = {"f_score": headline, "precision": right / max(given, 1), "recall": right / wanted}
    return Measure(scores=scores, weighted=f_score, checks=list(comparison.checks()), doubt=doubt)


def _counted(found: Array, truth: list[Array], illegible: Array) -> tuple[int, int, int]:
    """Counts the lines that match one to one, those that were found, and those that are wanted.

    A line that lies on illegible text is in none of the three.
    """
    shared, ours, theirs = shared_areas(found, truth)
    is_excused = (shared[:, illegible] > SAME_LINE * ours[:, None]).any(1)
    is_same = shared > SAME_LINE * (ours[:, None] + theirs - shared)
    is_free = np.array(~is_excused)
    matched = 0
    for fits in is_same.T[~illegible]:
        candidates = np.flatnonzero(fits & is_free)
        if len(candidates):
            is_free[candidates[0]] = False
            matched += 1
    return matched, int((~is_excused).sum()), int((~illegible).sum())
