from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import boxes, shown_rows
from toolchain.kinds.instance_segmentation.board.decoders import mask_logits


def masks(found: Array, scene: Scene) -> list[Answer]:
    """Each is enlarged to the image's size, and cut off at its box."""
    answers = boxes(found, scene)
    if not answers:
        return answers
    logits = mask_logits(shown_rows(found, scene), scene.picture.width, scene.picture.height)
    down, across = map(_bilinear, scene.grid_positions(*logits.shape[1:]), logits.shape[1:])
    for answer, grid in zip(answers, logits):
        left, top, right, bottom = map(round, answer["box"])
        answer["mask"] = np.zeros((scene.height, scene.width), bool)
        answer["mask"][top:bottom, left:right] = down[top:bottom] @ grid @ across[left:right].T > 0
    return answers


def _bilinear(positions: Array, cells: int) -> Array:
    """The weight of each cell at each position."""
    distances = np.abs((positions - 0.5).clip(0, cells - 1)[:, None] - np.arange(cells))
    return np.asarray((1 - distances).clip(min=0), np.float32)
