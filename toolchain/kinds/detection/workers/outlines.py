"""Objects that have four corners."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.suppression import intersections
from toolchain.kinds.detection.workers.geometry import Agreement, Geometry
from toolchain.records.explanation import DrawnBox

SAME_OUTLINE = 0.8


class Outlines(Geometry):
    ROW = f"{Geometry.ROW}, then x and y of four corners"

    def takes(self, columns: int) -> bool:
        return columns == 8

    def overlaps(self, rows: Array, others: Array) -> Array:
        shared, ours, theirs = shared_areas(rows[:, 6:], others[:, 6:])
        return np.asarray(shared / (ours[:, None] + theirs - shared).clip(min=1e-9))

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        yield Agreement(name="outlines, overlap", values=self.overlaps(ours, theirs).diagonal(), least=SAME_OUTLINE)

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        return replace(box, outlines=[row[6:].round(1).tolist()])


def shared_areas(outlines: Sequence[Array] | Array, others: Sequence[Array] | Array) -> tuple[Array, Array, Array]:
    """Gives the area that each outline shares with each of the others, and then the areas of both.

    An outline is x, y, x, y and so on, and counts as convex.
    """
    our_hulls = [_hull(each) for each in outlines]
    their_hulls = [_hull(each) for each in others]
    ours = np.array([cv2.contourArea(each) for each in our_hulls])
    theirs = np.array([cv2.contourArea(each) for each in their_hulls])

    boxes_meet = intersections(_boxes_around(our_hulls), _boxes_around(their_hulls)) > 0
    may_meet = boxes_meet & (ours[:, None] > 0) & (theirs > 0)
    shared = np.zeros(may_meet.shape, np.float32)
    for row, column in zip(*np.nonzero(may_meet), strict=True):
        shared[row, column], _ = cv2.intersectConvexConvex(our_hulls[row], their_hulls[column])
    return shared.clip(0, np.minimum.outer(ours, theirs)), ours, theirs


def _hull(outline: Array) -> Array:
    points = np.asarray(outline, np.float32).reshape(-1, 2)
    return cv2.convexHull(points)[:, 0]


def _boxes_around(hulls: Sequence[Array]) -> Array:
    return np.reshape([np.concatenate([hull.min(0), hull.max(0)]) for hull in hulls], (-1, 4))
