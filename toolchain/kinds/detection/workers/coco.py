"""COCO's mAP from pycocotools, fed in batches so that memory hardly grows with the dataset."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.ranking import Ranking

BATCH = 100
MOST = 100  # boxes of a class in an image, unless the decoder may give more
ANY_AREA = [[0, 1e10]]
FLAGS, NUMBERS = ("dtMatches", "dtIgnore", "gtIgnore"), ("dtScores", "dtImages", "gtImages")  # kept of each image


class CocoScore:
    def __init__(self, most: int = MOST) -> None:
        self._most, self._matched = max(most, MOST), 0  # images so far
        self._batch: list[tuple[Array, Sequence[Sequence[Any]], Array | None]] = []
        self._matches: defaultdict[int, list[dict[str, Array]]] = defaultdict(list)

    def add(self, found: Array, truth: Sequence[Sequence[Any]], overlaps: Array | None = None) -> None:
        """`found` has corners, score and class. `truth` has left, top, width, height, class and crowd.

        `overlaps` of each with each take the place of their boxes'.
        """
        self._batch.append((found, truth, overlaps))
        if len(self._batch) == BATCH:
            self._match_batch()

    def by_overlap(self) -> Array | None:
        """Mean precision at each overlap from 0.5 to 0.95. None if there was no true box."""
        self._match_batch()
        if not self._matches:
            return None
        evaluation = _evaluation(None, None)
        # To accumulate, each class's matches may as well come from one image.
        evaluation.params.catIds, evaluation.params.imgIds = sorted(self._matches), [0]
        evaluation.params.maxDets = [2**31]
        evaluation._paramsEval = evaluation.params
        evaluation.evalImgs = [_joined(self._matches[label]) for label in sorted(self._matches)]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.accumulate()
        precision = evaluation.eval["precision"].reshape(10, -1)
        present = precision[0] > -1
        return precision[:, present].mean(1) if present.any() else None

    def resampled(self, times: Array) -> Array:
        """As `by_overlap`, had each image been drawn so many times. pycocotools is too slow for hundreds of draws."""
        return self._ranking.precisions(times) if self._matches else np.full(10, np.nan)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking([_joined(parts) for parts in self._matches.values()])

    def _match_batch(self) -> None:
        truths, results = [], []
        for image, (found, truth, _) in enumerate(self._batch):
            truths += [_annotation(image, box[:4], box[4], iscrowd=int(box[5])) for box in truth]
            for left, top, right, bottom, score, label in found.tolist():
                results.append(_annotation(image, (left, top, right - left, bottom - top), label, score=score))
        labels = {each["category_id"] for each in (*truths, *results)}
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = _evaluation(*(_dataset(side, len(self._batch), labels) for side in (truths, results)))
            evaluation.params.maxDets = [self._most]
            evaluation.computeIoU = partial(self._overlaps, evaluation.computeIoU)
            evaluation.evaluate()
        by_class = defaultdict(list)
        for matches in filter(None, evaluation.evalImgs):
            image = self._matched + matches["image_id"]
            sources = {f"{side}Images": np.full(len(matches[f"{side}Ids"]), image) for side in ("dt", "gt")}
            by_class[int(matches["category_id"])].append(matches | sources)
        for label, parts in by_class.items():
            self._matches[label].append(_joined(parts))
        self._matched, self._batch = self._matched + len(self._batch), []

    def _overlaps(self, of_boxes: Callable[[int, int], Array], image: int, label: int) -> Array:
        """For one class, with what was found in the order of its scores."""
        found, truth, overlaps = self._batch[image]
        if overlaps is None:
            return of_boxes(image, label)
        rows = np.flatnonzero(found[:, 5].astype(int) == label)
        rows = rows[np.argsort(-found[rows, 4], kind="stable")[: self._most]]
        return overlaps[rows][:, [int(box[4]) == label for box in truth]]


def _joined(parts: list[dict[str, Array]]) -> dict[str, Array]:
    joined = {key: np.concatenate([np.asarray(part[key]) for part in parts], axis=-1) for key in FLAGS + NUMBERS}
    return {key: values != 0 if key in FLAGS else values for key, values in joined.items()}


def _annotation(image: int, box: Sequence[float], label: float, **more: float) -> dict[str, object]:
    return {"image_id": image, "bbox": list(box), "area": box[2] * box[3], "category_id": int(label), **more}


def _dataset(annotations: list[dict[str, object]], images: int, labels: set[object]) -> Any:
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": label} for label in labels],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    dataset.createIndex()
    return dataset


def _evaluation(truth: Any, found: Any) -> Any:
    evaluation = COCOeval(truth, found, "bbox")
    evaluation.params.areaRng = ANY_AREA
    return evaluation
