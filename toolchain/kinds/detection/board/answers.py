from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array


def shown_rows(found: Array, scene: Scene) -> Array:
    rows = found if found.size else np.empty((0, 6))
    return rows[np.isfinite(rows[:, :6]).all(1) & (rows[:, 4] >= scene.settings.min_score)]


def boxes(found: Array, scene: Scene) -> list[Answer]:
    rows = shown_rows(found, scene)
    return [
        {**scene.named(label), "score": score, "box": box}
        for (score, label), box in zip(rows[:, 4:6].tolist(), scene.boxes_in_image(rows).tolist())
    ]


def outlines(found: Array, scene: Scene) -> list[Answer]:
    """Four corners follow each box."""
    corners = scene.in_image(shown_rows(found, scene)[:, 6:]).reshape(-1, 4, 2).tolist()
    return [{**answer, "corners": each} for answer, each in zip(boxes(found, scene), corners)]
