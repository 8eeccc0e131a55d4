"""Rotated boxes as a detector's rows: the upright box around each, its score and class, then its four corners."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.kinds.detection.board.candidates import turned
from toolchain.kinds.detection.board.decoders import Boxes
from toolchain.kinds.detection.board.suppression import best_first, scoring_enough, suppressed

SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])  # of the corners, clockwise
TINY = 1e-7


class RotatedBoxes(Boxes):
    """The decoder of a head that has an angle."""

    def __call__(self, outputs: Mapping[str, Array], width: int, height: int, settings: Settings) -> Array:
        rows = _with_corners(self.ranked(outputs, settings))
        if self.head.suppression == "none":
            return rows[: settings.max_boxes]
        return _suppressed(rows, settings)


def own_boxes(found: Array, settings: Settings) -> Array:
    """Chooses among the rows of a user's decoder."""
    return _suppressed(best_first(scoring_enough(found, settings)), settings)


class _Gaussians(NamedTuple):
    """Two-dimensional Gaussians, by their centres and their spread."""

    x: Array
    y: Array
    across: Array  # the variance
    down: Array
    covariance: Array

    @property
    def determinant(self) -> Array:
        return np.asarray((self.across * self.down - self.covariance**2).clip(0))


def probable_overlaps(corners: Array, others: Array) -> Array:
    """Gives the ProbIoU of each box with each of the others.

    That is one minus the Hellinger distance between Gaussians that spread as the boxes do.
    """
    ours = _gaussians(corners.reshape(-1, 1, 4, 2))
    theirs = _gaussians(others.reshape(-1, 4, 2))
    x = ours.x - theirs.x
    y = ours.y - theirs.y
    across = ours.across + theirs.across
    down = ours.down + theirs.down
    covariance = ours.covariance + theirs.covariance
    joint = across * down - covariance**2
    apart = np.sqrt(ours.determinant * theirs.determinant)
    offset = across * y**2 + down * x**2 - 2 * covariance * x * y
    distance = offset / (4 * (joint + TINY)) + np.log(joint.clip(0) / (4 * apart + TINY) + TINY) / 2
    hellinger = np.sqrt(1 - np.exp(-distance.clip(TINY, 100)))
    return np.where(apart > 0, 1 - hellinger, 0)


def _gaussians(corners: Array) -> _Gaussians:
    """Fits a Gaussian to each rectangle. Its variances are a third of those of its four corners."""
    centres = corners.mean(-2)
    x = corners[..., 0] - centres[..., :1]
    y = corners[..., 1] - centres[..., 1:]
    return _Gaussians(
        x=centres[..., 0],
        y=centres[..., 1],
        across=(x * x).mean(-1) / 3,
        down=(y * y).mean(-1) / 3,
        covariance=(x * y).mean(-1) / 3,
    )


def _suppressed(ranked: Array, settings: Settings) -> Array:
    def overlap(rows: Array, others: Array) -> Array:
        return probable_overlaps(rows[:, 6:], others[:, 6:])

    return suppressed(ranked, settings, overlap, greedy=False)


def _with_corners(rows: Array) -> Array:
    """Turns each row's box about its centre, by the angle that ends the row, and gives it its four corners."""
    centres = (rows[:, :2] + rows[:, 2:4]) / 2
    halves = (rows[:, 2:4] - rows[:, :2]) / 2
    corners = centres[:, None] + turned(halves[:, None] * SIGNS, rows[:, 6:])
    return np.hstack([corners.min(1), corners.max(1), rows[:, 4:6], corners.reshape(-1, 8)])
