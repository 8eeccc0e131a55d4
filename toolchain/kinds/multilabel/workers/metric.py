"""The mean over the classes of their average precision."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.errors import BuildError
from toolchain.kinds.multilabel.board.answers import chances_of
from toolchain.kinds.workers.checks import among, confidence_checks
from toolchain.kinds.workers.decisions import too_rare, yes_or_no
from toolchain.kinds.workers.metric import Measure, MetricInput
from toolchain.kinds.workers.thresholds import is_sure, threshold_checks

SAME_CONFIDENCE = 0.9
NEAR_CHANCE = 0.1  # of the way from chance to a perfect score


def score(data: MetricInput) -> Measure:
    """Measures mAP and F1 against the labels, or without labels the F1 against the float model's decisions."""
    form = Form.of(data.decode(each).ravel() for each in data.references())
    our_rows = []
    float_rows = []
    labels = []
    for case, our_answer, float_answer in data.decoded():
        our_rows.append(chances_of(our_answer, form))
        float_rows.append(chances_of(float_answer, form))
        labels.append(case.label)
    ours = np.array(our_rows)
    theirs = np.array(float_rows)

    threshold = data.settings.min_score
    we_say_yes = ours > threshold
    they_say_yes = theirs > threshold
    sure = is_sure(theirs, threshold)
    checks = list(threshold_checks(ours, theirs, threshold, recordings=data.recordings))
    rows, classes = np.nonzero(they_say_yes)
    kept_confidence = ours[they_say_yes] / theirs[they_say_yes]
    checks += confidence_checks(
        kept_confidence,
        classes=classes,
        least=SAME_CONFIDENCE,
        recordings=among(data.recordings, rows),
    )
    if data.recordings is not None and not data.labelled and ours.shape[1] == 1:
        decisions = yes_or_no(ours[:, 0], theirs[:, 0], threshold=threshold, recordings=data.recordings)
        return replace(decisions, checks=[*decisions.checks, *checks])

    agreement = _f_score(given=we_say_yes & sure, wanted=they_say_yes & sure)
    once = np.ones(len(ours))
    doubt = None
    if not data.labelled:
        if (they_say_yes == they_say_yes[0]).all():
            doubt = "The float model names the same classes for all."
        elif data.recordings is not None:
            doubt = too_rare(they_say_yes.sum(axis=1) > 0, data.recordings, what="a class")
        return Measure(scores={"agreement": agreement(once)}, weighted=agreement, checks=checks, doubt=doubt)

    truth = _truth_table(labels, ours.shape[1], data)
    precision = AveragePrecision(ours, truth)
    scores = {
        "map": precision(once),
        "f1": _f_score(given=we_say_yes, wanted=truth)(once),
        "agreement": agreement(once),
    }
    answers_to_other_samples = np.roll(ours, len(ours) // 2, axis=0)
    chance = AveragePrecision(answers_to_other_samples, truth)(once)
    if scores["map"] < chance + NEAR_CHANCE * (1 - chance):
        doubt = f"The float model scores {scores['map']:.3f} mAP, and chance would score {chance:.3f}."
    return Measure(scores=scores, weighted=precision, checks=checks, doubt=doubt)


class AveragePrecision:
    """scikit-learn's macro average over the classes that occur, for hundreds of weightings of one ranking."""

    def __init__(self, chances: Array, truth: Array) -> None:
        occurs = truth.any(0)
        self._order = np.argsort(-chances[:, occurs], axis=0, kind="stable")
        self._is_right = np.take_along_axis(truth[:, occurs], self._order, axis=0)
        ranked = np.take_along_axis(chances[:, occurs], self._order, axis=0)
        # Equal scores are passed together.
        self._last_equal = np.transpose([np.searchsorted(-each, -each, "right") - 1 for each in ranked.T])

    def __call__(self, times: Array) -> float:
        """Returns the mean average precision, had each sample been drawn so many times."""
        weights = times[self._order]
        hits = weights * self._is_right
        hits_so_far = self._so_far(hits)
        given_so_far = self._so_far(weights)
        precision_sums = (hits * hits_so_far / given_so_far.clip(min=1e-9)).sum(0)
        wanted = hits_so_far[-1]
        if not wanted.any():
            return np.nan
        return float((precision_sums[wanted > 0] / wanted[wanted > 0]).mean())

    def _so_far(self, values: Array) -> Array:
        """Sums ranked values down to each rank."""
        return np.take_along_axis(np.cumsum(values, axis=0), self._last_equal, axis=0)


def _f_score(*, given: Array, wanted: Array) -> Callable[[Array], float]:
    """Returns the F1 over all classes, as a function of how many times each sample is drawn."""
    both = (given & wanted).sum(1)
    either = given.sum(1) + wanted.sum(1)

    def weighted(times: Array) -> float:
        total = times @ either
        return float(2 * (times @ both) / total) if total else 1.0

    return weighted


def _truth_table(labels: list[list[int]], classes: int, data: MetricInput) -> Array:
    """Returns whether each sample has each class. It refuses labels whose classes are not the model's."""
    numbers = {number for each in labels for number in each}
    if not numbers:
        raise BuildError("The labels name no class, so there is nothing to measure.", "Check the dataset's `labels`.")
    has_other_count = data.assumed_classes and data.assumed_classes + data.label_offset != classes
    if max(numbers) >= classes or has_other_count:
        raise BuildError(
            f"The labels have {max(data.assumed_classes or 0, max(numbers) + 1)} classes, and the model has {classes}.",
            "Set the dataset's `classes` to a file of names in the model's order, or its `label_offset`.",
        )
    truth = np.zeros((len(labels), classes), bool)
    for row, present in enumerate(labels):
        truth[row, present] = True
    return truth
