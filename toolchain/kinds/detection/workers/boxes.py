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
    """Which boxes are small, medium and large. Each of a detector's strides finds objects of its own size."""
    sides = np.sqrt((boxes[:, 2:4] - boxes[:, :2]).clip(min=0).prod(1))
    return {name: (sides >= least) & (sides < most) for name, (least, most) in SIZES.items()}


def partners(rows: Array, rivals: Array) -> tuple[Array, Array]:
    """For each box, which rival is for the same object, or -1, and how much the two overlap."""
    rivals = np.vstack([np.zeros(6), rivals[:, :6]])  # the first stands for none
    overlap = overlaps(rows, rivals) * (rows[:, 5:6] == rivals[:, 5])
    best = (overlap * (overlap >= SAME_OBJECT) * _ratio(rows[:, 4:5], rivals[:, 4])).argmax(1)
    return best - 1, overlap[np.arange(len(rows)), best]


@dataclass(frozen=True)
class Matches:
    """Boxes of many images, each beside the other model's box for the same object."""

    boxes: Array
    scores: Array  # of the other's box, or 0 if there is none
    overlaps: Array

    @classmethod
    def of(cls, images: Sequence[Array], others: Sequence[Array], least_score: float) -> Self:
        boxes = []
        scores = []
        shares = []
        for rows, rivals in zip(images, others, strict=True):
            boxes.append(rows[rows[:, 4] >= least_score, :6])
            best, overlap = partners(boxes[-1], rivals)
            scores.append(np.append(rivals[:, 4], 0)[best])
            shares.append(overlap)
        return cls(np.concatenate(boxes), np.concatenate(scores), np.concatenate(shares))

    def __len__(self) -> int:
        return len(self.boxes)

    def where(self, chosen: Array) -> Self:
        return type(self)(self.boxes[chosen], self.scores[chosen], self.overlaps[chosen])

    def by_size(self) -> Iterator[tuple[str, Self]]:
        for name, chosen in of_each_size(self.boxes).items():
            yield name, self.where(chosen)

    @property
    def score_kept(self) -> Array:
        return np.asarray(self.scores / self.boxes[:, 4])


def likeness(rows: Array, others: Array, in_place: Array) -> Array:
    """Of each with each, from 0 to 1, in place, score and class."""
    return np.asarray(in_place * np.sqrt(_ratio(rows[:, 4:5], others[:, 4])) * (rows[:, 5:6] == others[:, 5]))


def _ratio(a: Array, b: Array) -> Array:
    return np.asarray(np.minimum(a, b).clip(min=0) / np.maximum(a, b).clip(min=1e-9))
