"""Pairs up two detectors' boxes, which are rows of left, top, right, bottom, score and class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.suppression import overlaps

CONFIDENT = 0.3  # about where applications start to show a box
SAME_OBJECT = 0.5  # intersection over union
SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, np.inf)}  # COCO's, here in the input's pixels


def of_each_size(boxes: Array) -> dict[str, Array]:
    """Says which boxes are small, medium and large. Each of a detector's strides finds objects of its own size."""
    sides = np.sqrt((boxes[:, 2:4] - boxes[:, :2]).clip(min=0).prod(1))
    return {name: (sides >= least) & (sides < most) for name, (least, most) in SIZES.items()}


def partners(rows: Array, rivals: Array) -> tuple[Array, Array]:
    """Gives for each box the number of the rival that is for the same object, or -1, and how much the two overlap."""
    no_rival = np.zeros(6)
    rivals = np.vstack([no_rival, rivals[:, :6]])
    same_class = rows[:, 5:6] == rivals[:, 5]
    overlap = np.where(same_class, overlaps(rows, rivals), 0)
    close_overlap = np.where(overlap >= SAME_OBJECT, overlap, 0)
    best = (close_overlap * _ratio(rows[:, 4:5], rivals[:, 4])).argmax(1)
    return best - 1, overlap[np.arange(len(rows)), best]


@dataclass(frozen=True, kw_only=True)
class Matches:
    """Boxes of many images, each beside the other model's box for the same object."""

    boxes: Array
    scores: Array  # of the other model's box, or 0 if there is none
    overlaps: Array

    @classmethod
    def between(cls, images: Sequence[Array], others: Sequence[Array], least_score: float) -> Self:
        """Looks for each image's boxes that score `least_score` among the other model's boxes for that image."""
        boxes = []
        scores = []
        box_overlaps = []
        for rows, rivals in zip(images, others, strict=True):
            confident = rows[rows[:, 4] >= least_score, :6]
            partner, overlap = partners(confident, rivals)
            rival_scores = np.append(rivals[:, 4], 0)  # the last is for a partner of -1
            boxes.append(confident)
            scores.append(rival_scores[partner])
            box_overlaps.append(overlap)
        return cls(boxes=np.concatenate(boxes), scores=np.concatenate(scores), overlaps=np.concatenate(box_overlaps))

    def __len__(self) -> int:
        return len(self.boxes)

    def where(self, chosen: Array) -> Self:
        """Keeps the matches that a mask has chosen."""
        return type(self)(boxes=self.boxes[chosen], scores=self.scores[chosen], overlaps=self.overlaps[chosen])

    def by_size(self) -> Iterator[tuple[str, Self]]:
        for name, chosen in of_each_size(self.boxes).items():
            yield name, self.where(chosen)

    @property
    def score_kept(self) -> Array:
        """The share of each box's score that the other model's box has."""
        return np.asarray(self.scores / self.boxes[:, 4])


def likeness(rows: Array, others: Array, in_place: Array) -> Array:
    """Says how alike each of the rows is to each of the others in place, score and class, from 0 to 1."""
    in_score = np.sqrt(_ratio(rows[:, 4:5], others[:, 4]))
    same_class = rows[:, 5:6] == others[:, 5]
    return np.where(same_class, in_place * in_score, 0)


def _ratio(a: Array, b: Array) -> Array:
    """Divides the smaller of two scores by the larger."""
    return np.asarray(np.minimum(a, b).clip(min=0) / np.maximum(a, b).clip(min=1e-9))
