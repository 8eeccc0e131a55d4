from collections.abc import Sequence

import cv2
import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.outlines import Outlines
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.obb.board.decoders import own_boxes, probable_overlaps


class RotatedBoxes(Outlines):
    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array:
        """Compares each row with the least rectangle around each label, by ProbIoU, as Ultralytics does."""
        rectangles = []
        for box in labels:
            outline = scene.in_input(np.reshape(box.outline, (-1, 2))).astype(np.float32)
            rectangles.append(cv2.boxPoints(cv2.minAreaRect(outline)))
        return probable_overlaps(rows[:, 6:], np.array(rectangles, float))


class RotatedBoxReader(BoxReader):
    GEOMETRY = RotatedBoxes
    FOLLOWS = "angle"
    SUPPRESSION = own_boxes
