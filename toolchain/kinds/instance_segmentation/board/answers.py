from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import box_answers, shown_rows
from toolchain.kinds.instance_segmentation.board.decoders import mask_logits
from toolchain.kinds.instance_segmentation.board.masks import enlarged


def masks(found: Array, scene: Scene) -> list[Answer]:
    """Gives each box a mask in the size of the image, of which only the part inside the box is computed."""
    shown = shown_rows(found, scene)
    answers = box_answers(shown, scene)
    if not answers:
        return answers
    logits = mask_logits(shown, scene.picture.width, scene.picture.height)
    rows, columns = scene.grid_positions(*logits.shape[1:])
    for answer, grid in zip(answers, logits):
        left, top, right, bottom = map(round, answer["box"])
        mask = np.zeros((scene.height, scene.width), bool)
        if left < right and top < bottom:
            mask[top:bottom, left:right] = enlarged(grid, rows[top:bottom], columns[left:right])
        answer["mask"] = mask
    return answers
