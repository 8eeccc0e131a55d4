"""Mean average precision for resampled images, quickly enough for hundreds of draws."""

from collections.abc import Mapping, Sequence

import numpy as np

from toolchain.board.arrays import Array

OVERLAPS, RECALLS = 10, 101  # at which COCO measures


class Ranking:
    """All classes' boxes in one row, each class's by falling score. Precision rises only at a box that is right."""

    def __init__(self, classes: Sequence[Mapping[str, Array]]) -> None:
        """Each class's matches are as pycocotools names them, with the image of each box."""
        orders = [np.argsort(-each["dtScores"], kind="stable") for each in classes]
        hit, ignored, self._images = (
            np.concatenate([each[key][..., order] for each, order in zip(classes, orders, strict=True)], axis=-1)
            for key in ("dtMatches", "dtIgnore", "dtImages")
        )
        truths = [each["gtImages"][~each["gtIgnore"]] for each in classes]
        self._truths = np.concatenate(truths)
        self._true_classes = _owners(truths)
        owners = _owners(orders)
        self._matched = np.flatnonzero((hit | ignored).any(0))
        self._right, self._ignored = (hit & ~ignored)[:, self._matched], ignored[:, self._matched]
        self._has_crowds = bool(ignored.any())
        self._classes = owners[self._matched]
        self._count = len(classes)
        self._first_box = np.searchsorted(owners, self._classes)
        self._first_match = np.searchsorted(self._classes, self._classes)

    def precisions(self, times: Array) -> Array:
        """At each overlap, had each image been drawn so many times."""
        wanted = np.bincount(self._true_classes, times[self._truths], self._count).astype(int)
        if not wanted.any():
            return np.full(OVERLAPS, np.nan)
        drawn = times[self._images]
        right = self._so_far(self._right * drawn[self._matched])
        ignored = self._so_far(self._ignored * drawn[self._matched]) if self._has_crowds else 0
        boxes = np.concatenate([[0], np.cumsum(drawn)])
        precision = right / (boxes[self._matched + 1] - boxes[self._first_box] - ignored).clip(min=1)
        # Each class lies lower than the one before it, so that none takes over another's best.
        best_from_here = np.maximum.accumulate((precision - 2 * self._classes)[:, ::-1], axis=1)[:, ::-1]
        recalls = (RECALLS - 1) * right // wanted[self._classes].clip(min=1) + 1
        is_first = self._first_match == np.arange(len(self._matched))
        passed = np.where(is_first, recalls, recalls - np.roll(recalls, 1, axis=1))
        return np.asarray(((best_from_here + 2 * self._classes) * passed).sum(1) / RECALLS / np.count_nonzero(wanted))

    def _so_far(self, counts: Array) -> Array:
        """Running sums that start again with each class."""
        sums = np.cumsum(counts, axis=1)
        return np.asarray(sums - (sums - counts)[:, self._first_match])


def _owners(groups: Sequence[Array]) -> Array:
    return np.repeat(np.arange(len(groups)), [len(each) for each in groups])
