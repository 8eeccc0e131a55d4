from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.board.decoding import MisfitError
from toolchain.board.placement import Framing


def score_maps(output: Array, picture: Framing) -> Array:
    """Gives an output as channels x height x width, from either layout."""
    values = output[0] if output.ndim > 2 and output.shape[0] == 1 else output
    if values.ndim == 2:
        return values[None]
    if values.ndim != 3:
        raise MisfitError(f"An output of shape {list(output.shape)} is no segmentation.", "Set `task` or a `decoder`.")
    aspect = picture.height / picture.width
    first, second, third = values.shape
    skew_if_channels_first = abs(np.log(second / third / aspect))
    skew_if_channels_last = abs(np.log(first / second / aspect))
    if skew_if_channels_first <= skew_if_channels_last:
        return values
    return values.transpose(2, 0, 1)


def regions(found: Array, scene: Scene) -> list[Answer]:
    """Gives a mask for each class that has a pixel. What a crop has cut off is in none."""
    maps = score_maps(found, scene.picture)
    down, across = scene.grid_positions(*maps.shape[1:])
    rows = np.floor(down).astype(np.intp)
    columns = np.floor(across).astype(np.intp)
    # A letterbox's padding is under no pixel, so its classes are not worked out.
    top = max(rows[0], 0)
    left = max(columns[0], 0)
    classes = Form[scene.settings.form or "LOGITS"].answer(maps[:, top : rows[-1] + 1, left : columns[-1] + 1])

    smallest_type = np.min_scalar_type(-2 - int(classes.max()))
    framed = np.pad(classes.astype(smallest_type), 1, "constant", constant_values=-1)
    shown_rows, rows = np.unique((rows - top + 1).clip(0, len(framed) - 1), return_inverse=True)
    # The map is widened while it has few rows. Repeating whole rows of a mask is then mere copying.
    wide = framed[shown_rows].take(columns - left + 1, 1, mode="clip")
    flat = wide.ravel()
    # The classes are looked for at the starts of runs, which are few to sort.
    starts_a_run = flat[1:] != flat[:-1]
    numbers = np.union1d(flat[:1], flat[1:][starts_a_run])
    return [{**scene.named(each), "mask": (wide == each).take(rows, 0)} for each in numbers[numbers >= 0].tolist()]
