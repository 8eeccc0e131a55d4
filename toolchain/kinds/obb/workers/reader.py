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
        """As Ultralytics has it: by ProbIoU, with the least rectangle around each label."""
        outlines = (scene.in_input(np.reshape(box.outline, (-1, 2))).astype(np.float32) for box in labels)
        return probable_overlaps(
            rows[:, 6:], np.array([cv2.boxPoints(cv2.minAreaRect(each)) for each in outlines], float)
        )


class RotatedBoxReader(BoxReader):
    GEOMETRY = RotatedBoxes
    FOLLOWS = "angle"
    SUPPRESSION = own_boxes
