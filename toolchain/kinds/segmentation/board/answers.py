from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.board.decoding import MisfitError
from toolchain.board.placement import Framing


def score_maps(output: Array, picture: Framing) -> Array:
    """Channels x height x width, from either layout."""
    values = output[0] if output.ndim > 2 and output.shape[0] == 1 else output
    if values.ndim == 2:
        return values[None]
    if values.ndim != 3:
        raise MisfitError(f"An output of shape {list(output.shape)} is no segmentation.", "Set `task` or a `decoder`.")
    aspect = picture.height / picture.width
    first, last = (abs(np.log(values.shape[at] / values.shape[at + 1] / aspect)) for at in (1, 0))
    return values if first <= last else values.transpose(2, 0, 1)


def regions(found: Array, scene: Scene) -> list[Answer]:
    """A mask for each class that has a pixel. What a crop has cut off is in none."""
    classes = Form[scene.settings.form or "LOGITS"].answer(score_maps(found, scene.picture))
    rows, columns = (np.floor(each).astype(int) + 1 for each in scene.grid_positions(*classes.shape))
    framed = np.pad(classes, 1, constant_values=-1)
    image = framed.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return [{**scene.named(number), "mask": image == number} for number in np.unique(image[image >= 0]).tolist()]
