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
    x: Array
    y: Array
    across: Array  # the variance
    down: Array
    covariance: Array

    @property
    def determinant(self) -> Array:
        return np.asarray((self.across * self.down - self.covariance**2).clip(0))


def probable_overlaps(corners: Array, others: Array) -> Array:
    """ProbIoU of each with each: one minus the Hellinger distance between Gaussians that spread as the boxes do."""
    ours = _Gaussians(*_gaussians(corners)[:, :, None])
    theirs = _Gaussians(*_gaussians(others))
    x = ours.x - theirs.x
    y = ours.y - theirs.y
    across = ours.across + theirs.across
    down = ours.down + theirs.down
    covariance = ours.covariance + theirs.covariance
    joint = across * down - covariance**2
    apart = np.sqrt(ours.determinant * theirs.determinant)
    offset = across * y**2 + down * x**2 - 2 * covariance * x * y
    distance = offset / (4 * (joint + TINY)) + np.log(joint.clip(0) / (4 * apart + TINY) + TINY) / 2
    return np.asarray((1 - np.sqrt(1 - np.exp(-distance.clip(TINY, 100)))) * (apart > 0))


def _gaussians(corners: Array) -> Array:
    """The centres, the variances across and down, and the covariances. A rectangle's are a third of its corners'."""
    points = corners.reshape(-1, 4, 2)
    centres = points.mean(1)
    x, y = (points - centres[:, None]).transpose(2, 0, 1)
    return np.array([*centres.T, *((each.mean(1) / 3) for each in (x * x, y * y, x * y))])


def _suppressed(ranked: Array, settings: Settings) -> Array:
    return suppressed(ranked, settings, lambda a, b: probable_overlaps(a[:, 6:], b[:, 6:]), greedy=False)


def _with_corners(rows: Array) -> Array:
    """From rows whose box is still to be turned about its centre, by the angle that ends them."""
    centres = (rows[:, :2] + rows[:, 2:4]) / 2
    halves = (rows[:, 2:4] - rows[:, :2]) / 2
    corners = centres[:, None] + turned(halves[:, None] * SIGNS, rows[:, 6:])
    return np.hstack([corners.min(1), corners.max(1), rows[:, 4:6], corners.reshape(-1, 8)])
