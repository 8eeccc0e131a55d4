from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import box_answers, shown_rows


def poses(found: Array, scene: Scene) -> list[Answer]:
    """Gives an answer with `keypoints` for each row, in which their x, y and confidence follow the box."""
    rows = shown_rows(found, scene)
    if not len(rows):
        return []
    points = rows[:, 6:].astype(np.float64).reshape(len(rows), -1, 3)
    points[..., :2] = scene.in_image(points[..., :2])
    return [{**answer, "keypoints": each} for answer, each in zip(box_answers(rows, scene), points.tolist())]
