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
        yield Agreement("outlines, overlap", self.overlaps(ours, theirs).diagonal(), SAME_OUTLINE)

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        return replace(box, outlines=[row[6:].round(1).tolist()])


def shared_areas(outlines: Sequence[Array] | Array, others: Sequence[Array] | Array) -> tuple[Array, Array, Array]:
    """Of each with each, and the areas of both sides. An outline is x, y, x, y and so on, and counts as convex."""
    hulls = [[cv2.convexHull(np.float32(each).reshape(-1, 2))[:, 0] for each in side] for side in (outlines, others)]
    around = (np.reshape([[*each.min(0), *each.max(0)] for each in side], (-1, 4)) for side in hulls)
    ours, theirs = (np.array([cv2.contourArea(each) for each in side]) for side in hulls)
    shared = intersections(*around) * (ours[:, None] > 0) * (theirs > 0)
    for row, column in zip(*np.nonzero(shared), strict=True):
        shared[row, column] = cv2.intersectConvexConvex(hulls[0][row], hulls[1][column])[0]
    return shared.clip(0, np.minimum.outer(ours, theirs)), ours, theirs
