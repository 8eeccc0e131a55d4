"""COCO's mAP. pycocotools gives the overlaps and the precision. Its matching is too slow, so that is done here."""

import contextlib
import io
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pycocotools import mask
from pycocotools.cocoeval import COCOeval, Params

from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.ranking import Ranking

THRESHOLDS = Params("bbox").iouThrs[:, None]

Matches = dict[str, Array]  # under pycocotools' names: `dt` for the boxes that were found, and `gt` for the true ones


class CocoScore:
    """Scores every box that it is given: the decoder's `max_boxes` is the only limit on their number.

    All images are added before any score is asked for.
    """

    def __init__(self) -> None:
        self._images: list[Matches] = []

    def add(self, found: Array, truth: Sequence[Sequence[Any]], overlaps: Array | None = None) -> None:
        """`found` has corners, score and class. `truth` has left, top, width, height, class and crowd.

        `overlaps` of each with each take the place of their boxes'.
        """
        wanted = np.reshape([box[:6] for box in truth], (-1, 6)).astype(float)
        rows = np.lexsort((-found[:, 4], found[:, 5].astype(int)))  # class by class, by falling score
        found = found[rows].astype(float)
        crowds = wanted[:, 5] > 0
        if overlaps is None:
            boxes = np.hstack([found[:, :2], found[:, 2:4] - found[:, :2]])
            overlaps = np.reshape(mask.iou(boxes, wanted[:, :4], crowds.astype(np.uint8)), (len(found), len(wanted)))
        else:
            overlaps = overlaps[rows]
        ours = found[:, 5].astype(int)
        theirs = wanted[:, 4].astype(int)
        image = len(self._images)
        hit, ignored = _matched(np.where(ours[:, None] == theirs, overlaps, 0), crowds)
        self._images.append(
            {"dtMatches": hit, "dtIgnore": ignored, "dtScores": found[:, 4], "gtIgnore": crowds}
            | {"dtClasses": ours, "dtImages": np.full(len(ours), image, np.int32)}
            | {"gtClasses": theirs, "gtImages": np.full(len(theirs), image, np.int32)}
        )

    def by_overlap(self) -> Array | None:
        """Mean precision at each overlap from 0.5 to 0.95. None if there was no true box."""
        if not self._by_class:
            return None
        evaluation = COCOeval(iouType="bbox")
        # To accumulate, each class's matches may as well come from one image.
        evaluation.params.catIds = list(range(len(self._by_class)))
        evaluation.params.imgIds = [0]
        evaluation.params.areaRng = [[0, 1e10]]
        evaluation.params.maxDets = [2**31]
        evaluation._paramsEval = evaluation.params
        evaluation.evalImgs = self._by_class
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.accumulate()
        precision = evaluation.eval["precision"].reshape(len(THRESHOLDS), -1)
        present = precision[0] > -1
        return precision[:, present].mean(1) if present.any() else None

    def resampled(self, times: Array) -> Array:
        """As `by_overlap`, had each image been drawn so many times. pycocotools is too slow for hundreds of draws."""
        return self._ranking.precisions(times) if self._by_class else np.full(len(THRESHOLDS), np.nan)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._by_class)

    @cached_property
    def _by_class(self) -> list[Matches]:
        """For the classes that have a true box."""
        if not self._images:
            return []
        whole = {key: np.concatenate([each[key] for each in self._images], axis=-1) for key in self._images[0]}

        def of_class(label: int) -> Matches:
            rows = {side: np.flatnonzero(whole[f"{side}Classes"] == label) for side in ("dt", "gt")}
            return {key: values[..., rows[key[:2]]] for key, values in whole.items()}

        return list(map(of_class, np.unique(whole["gtClasses"])))


def _matched(overlaps: Array, crowds: Array) -> tuple[Array, Array]:
    """At each threshold, whether each box has found a true one, and whether that is a crowd.

    In turn, each takes the free one that it overlaps most, and the last among equals. A crowd is always free, and
    is the last choice.
    """
    hit, ignored = np.zeros((2, len(THRESHOLDS), len(overlaps)), bool)
    free = np.ones((len(THRESHOLDS), len(crowds)), bool)
    each = np.arange(len(THRESHOLDS))
    for box in np.flatnonzero((overlaps >= THRESHOLDS[0]).any(1)):
        liked = np.lexsort((overlaps[box], ~crowds))[::-1]
        fitting = (free & (overlaps[box] >= THRESHOLDS))[:, liked]
        hit[:, box] = fitting.any(1)
        chosen = liked[fitting.argmax(1)]
        ignored[:, box] = hit[:, box] & crowds[chosen]
        free[each, chosen] &= ~hit[:, box] | crowds[chosen]
    return hit, ignored
