"""Ranks the matched boxes of all images by score, and computes their average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array

# COCO measures at these overlaps, and averages the precision over these recalls.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, kw_only=True)
class MatchedImage:
    """The boxes that were found in one image, after they were matched with its labels."""

    scores: Array
    classes: Array
    is_right: Array  # thresholds x boxes
    is_excused: Array  # the same shape: the box lies on a crowd, and is neither right nor wrong
    true_classes: Array  # of the labels that are no crowds


class Ranking:
    """All images' boxes in one row, class by class, and by falling score within a class.

    Precision rises only at a box that is right. So it is computed only at the boxes that match at some threshold,
    which are few.
    """

    def __init__(self, images: Sequence[MatchedImage]) -> None:
        true_classes = [image.true_classes for image in images]
        labelled, self._class_of_label = np.unique(np.concatenate(true_classes), return_inverse=True)
        self._image_of_label = _group_numbers(true_classes)
        self._class_count = len(labelled)

        scores = np.concatenate([image.scores for image in images])
        classes = np.concatenate([image.classes for image in images])
        order = np.lexsort((-scores, classes))
        order = order[np.isin(classes[order], labelled)]
        class_of_box = np.searchsorted(labelled, classes[order])
        self._image_of_box = _group_numbers([image.scores for image in images])[order]

        is_right = np.hstack([image.is_right for image in images])[:, order]
        is_excused = np.hstack([image.is_excused for image in images])[:, order]
        self._matches = np.flatnonzero((is_right | is_excused).any(0))
        self._is_right = is_right[:, self._matches]
        self._is_excused = is_excused[:, self._matches]
        self._class_of_match = class_of_box[self._matches]
        # For each match, where its class starts among all boxes, and among the matches.
        self._first_box = np.searchsorted(class_of_box, self._class_of_match)
        self._first_match = np.searchsorted(self._class_of_match, self._class_of_match)

    def precisions(self, times: Array) -> Array:
        """Gives the mean average precision at each threshold, had each image been drawn so many times."""
        labels_by_class = np.bincount(self._class_of_label, times[self._image_of_label], self._class_count)
        if not labels_by_class.any():
            return np.full(len(THRESHOLDS), np.nan)

        copies = times[self._image_of_box]
        right = self._running_sums(self._is_right * copies[self._matches])
        boxes_before = np.concatenate([[0], np.cumsum(copies)])
        judged = boxes_before[self._matches + 1] - boxes_before[self._first_box]
        if self._is_excused.any():
            judged = judged - self._running_sums(self._is_excused * copies[self._matches])
        precision = right / judged.clip(min=1)
        recall = right / labels_by_class[self._class_of_match].clip(min=1)

        area = (self._best_from_here(precision) * self._recalls_passed(recall)).sum(1) / len(RECALLS)
        return np.asarray(area / np.count_nonzero(labels_by_class))

    def _running_sums(self, counts: Array) -> Array:
        """Gives running sums along the matches, which start again with each class."""
        sums = np.cumsum(counts, axis=1)
        sums_before = sums - counts
        return np.asarray(sums - sums_before[:, self._first_match])

    def _best_from_here(self, precision: Array) -> Array:
        """Gives each match the highest precision that it or a later match of its class has."""
        # Each class is put lower than the one before it, so that none takes over another's best.
        offsets = 2 * self._class_of_match
        backwards = (precision - offsets)[:, ::-1]
        return np.asarray(np.maximum.accumulate(backwards, axis=1)[:, ::-1] + offsets)

    def _recalls_passed(self, recall: Array) -> Array:
        """Counts the RECALLS that each match is the first of its class to reach."""
        reached = np.searchsorted(RECALLS, recall, side="right")
        is_first = self._first_match == np.arange(len(self._matches))
        return np.where(is_first, reached, reached - np.roll(reached, 1, axis=1))


def _group_numbers(groups: Sequence[Array]) -> Array:
    """Gives each element of the concatenated groups the number of its group."""
    return np.repeat(np.arange(len(groups)), [len(each) for each in groups])
