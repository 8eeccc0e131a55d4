"""The mean over the classes of their average precision."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.errors import BuildError
from toolchain.kinds.multilabel.board.answers import chances_of
from toolchain.kinds.workers.checks import confidence_checks
from toolchain.kinds.workers.metric import Measure, MetricInput
from toolchain.kinds.workers.thresholds import is_sure, threshold_checks

SAME_CONFIDENCE = 0.9
NEAR_CHANCE = 0.1  # of the way from chance to a perfect score


def score(data: MetricInput) -> Measure:
    form = Form.of(data.decode(each).ravel() for each in data.references())
    threshold = data.settings.min_score
    pairs = []
    labels = []
    for case in data.cases:
        pairs.append([chances_of(data.decode(each), form) for each in (case.outputs, case.reference)])
        labels.append(case.label)
    ours, theirs = np.swapaxes(pairs, 0, 1)
    present = theirs > threshold
    once = np.ones(len(pairs))
    checks = list(threshold_checks(ours, theirs, threshold))
    checks += confidence_checks(ours[present] / theirs[present], classes=np.nonzero(present)[1], least=SAME_CONFIDENCE)

    def agreement(times: Array) -> float:
        return _f_score((ours > threshold) & (sure := is_sure(theirs, threshold)), present & sure, times)

    if not data.labelled:
        doubt = None if np.ptp(present.astype(int), axis=0).any() else "The float model names the same classes for all."
        return Measure({"agreement": agreement(once)}, agreement, checks, doubt)

    truth = _table(labels, ours.shape[1], data)
    precision = AveragePrecision(ours, truth)
    scores = {"map": precision(once), "f1": _f_score(ours > threshold, truth, once), "agreement": agreement(once)}
    chance = AveragePrecision(np.roll(ours, len(ours) // 2, 0), truth)(once)  # of the answers to other samples
    is_lucky = scores["map"] < chance + NEAR_CHANCE * (1 - chance)
    doubt = (
        f"The float model scores {scores['map']:.3f} mAP, and chance would score {chance:.3f}." if is_lucky else None
    )
    return Measure(scores, precision, checks, doubt)


class AveragePrecision:
    """scikit-learn's macro average over the classes that occur, for hundreds of weightings of one ranking."""

    def __init__(self, chances: Array, truth: Array) -> None:
        chances = chances[:, truth.any(0)]
        truth = truth[:, truth.any(0)]
        self._order = np.argsort(-chances, axis=0, kind="stable")
        ranked, self._right = (np.take_along_axis(each, self._order, 0) for each in (chances, truth))
        # Equal scores are passed together.
        self._last_equal = np.transpose([np.searchsorted(-each, -each, "right") - 1 for each in ranked.T])

    def __call__(self, times: Array) -> float:
        weights = times[self._order]
        right, given = (
            np.take_along_axis(np.cumsum(each, 0), self._last_equal, 0) for each in (weights * self._right, weights)
        )
        sums = (weights * self._right * right / given.clip(min=1e-9)).sum(0)
        wanted = right[-1]
        return float((sums[wanted > 0] / wanted[wanted > 0]).mean()) if wanted.any() else np.nan


def _f_score(given: Array, wanted: Array, times: Array) -> float:
    both = times @ (given & wanted).sum(1)
    either = times @ (given.sum(1) + wanted.sum(1))
    return float(2 * both / either) if either else 1.0


def _table(labels: list[list[int]], classes: int, data: MetricInput) -> Array:
    if not (numbers := {number for each in labels for number in each}):
        raise BuildError("The labels name no class, so there is nothing to measure.", "Check the dataset's `labels`.")
    if max(numbers) >= classes or (data.assumed_classes or classes - data.label_offset) + data.label_offset != classes:
        raise BuildError(
            f"The labels have {max(data.assumed_classes or 0, max(numbers) + 1)} classes, and the model has {classes}.",
            "Set the dataset's `classes` to a file of names in the model's order, or its `label_offset`.",
        )
    return np.array([np.isin(np.arange(classes), each) for each in labels])
