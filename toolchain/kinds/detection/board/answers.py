"""A detector's rows as the answers that a bundle gives."""

from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array


def shown_rows(found: Array, scene: Scene) -> Array:
    """Keeps the rows that are finite and score enough. Rows with masks are long, so they are not copied in vain."""
    rows = found if found.size else np.empty((0, 6))
    is_shown = np.isfinite(rows[:, :6]).all(1) & (rows[:, 4] >= scene.settings.min_score)
    return rows if is_shown.all() else rows[is_shown]


def box_answers(rows: Array, scene: Scene) -> list[Answer]:
    """Gives the class, score and box of each of the rows that are shown."""
    return [
        {**scene.named(label), "score": score, "box": box}
        for (score, label), box in zip(rows[:, 4:6].tolist(), scene.boxes_in_image(rows).tolist())
    ]


def boxes(found: Array, scene: Scene) -> list[Answer]:
    """Gives an answer for each box that scores enough."""
    return box_answers(shown_rows(found, scene), scene)


def outlines(found: Array, scene: Scene) -> list[Answer]:
    """Gives an answer with `corners` for each row, in which four corners follow the box."""
    rows = shown_rows(found, scene)
    corners = scene.in_image(rows[:, 6:]).reshape(-1, 4, 2).tolist()
    return [{**answer, "corners": each} for answer, each in zip(box_answers(rows, scene), corners)]
