"""COCO's mean average precision. It equals that of pycocotools, and is quick enough for hundreds of resamplings."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.suppression import areas, intersections, overlaps
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.ranking import THRESHOLDS, MatchedImage, Ranking


class CocoScore:
    """The score of a detector on some images. All images are added before any score is asked for.

    Every box counts: the decoder's `max_boxes` is the only limit on their number.
    """

    def __init__(self) -> None:
        self._images: list[MatchedImage] = []

    def add(self, found: Array, labels: Sequence[Box], shape_overlaps: Array | None = None) -> None:
        """Adds one image. The rows that were `found` have corners, score and class.

        `shape_overlaps`, of each row with each label, take the place of the overlaps of their boxes.
        """
        found = found.astype(float)
        true_boxes = corners_of_labels(labels)
        true_classes = np.array([each.label for each in labels], int)
        crowds = np.array([each.crowd for each in labels], bool)
        classes = found[:, 5].astype(int)

        overlap = overlaps(found, true_boxes) if shape_overlaps is None else shape_overlaps
        # A crowd's box excuses whatever lies in it, however small.
        share_inside = intersections(found, true_boxes) / areas(found).clip(min=1e-9)[:, None]
        overlap = np.where(crowds, share_inside, overlap)
        overlap = np.where(classes[:, None] == true_classes, overlap, 0)

        best_first = np.argsort(-found[:, 4], kind="stable")
        is_right, is_excused = _matched(overlap[best_first], crowds)
        image = MatchedImage(
            scores=found[best_first, 4],
            classes=classes[best_first],
            is_right=is_right,
            is_excused=is_excused,
            true_classes=true_classes[~crowds],
        )
        self._images.append(image)

    def by_overlap(self) -> Array | None:
        """Gives the mean average precision at each overlap from 0.5 to 0.95, or None if there was no true box."""
        if not any(len(image.true_classes) for image in self._images):
            return None
        return self.resampled(np.ones(len(self._images), int))

    def resampled(self, times: Array) -> Array:
        """Gives the same as `by_overlap`, had each image been drawn so many times. It is NaN without a true box."""
        return self._ranking.precisions(times)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._images)


def corners_of_labels(labels: Sequence[Box]) -> Array:
    """Gives a row of left, top, right and bottom for each label."""
    corners = [(box.left, box.top, box.left + box.width, box.top + box.height) for box in labels]
    return np.array(corners, float).reshape(-1, 4)


def _matched(overlap: Array, crowds: Array) -> tuple[Array, Array]:
    """Says at each threshold which boxes have found a true object, and which only a crowd.

    In turn, each box takes the free label that it overlaps most, and the last among equals. A crowd is always free,
    and is the last choice.
    """
    is_right = np.zeros((len(THRESHOLDS), len(overlap)), bool)
    is_excused = np.zeros_like(is_right)
    is_free = np.ones((len(THRESHOLDS), len(crowds)), bool)
    each_threshold = np.arange(len(THRESHOLDS))
    for box in np.flatnonzero((overlap >= THRESHOLDS[0]).any(1)):
        preferred = np.lexsort((overlap[box], ~crowds))[::-1]
        fits = is_free & (overlap[box] >= THRESHOLDS[:, None])
        has_match = fits.any(1)
        chosen = preferred[fits[:, preferred].argmax(1)]
        is_right[:, box] = has_match & ~crowds[chosen]
        is_excused[:, box] = has_match & crowds[chosen]
        is_free[each_threshold, chosen] &= ~is_right[:, box]
    return is_right, is_excused
