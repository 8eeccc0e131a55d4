from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import boxes, shown_rows


def poses(found: Array, scene: Scene) -> list[Answer]:
    answers = boxes(found, scene)
    for answer, row in zip(answers, shown_rows(found, scene)):
        points = row[6:].reshape(-1, 3)
        answer["keypoints"] = np.hstack([scene.in_image(points[:, :2]), points[:, 2:]]).tolist()
    return answers
