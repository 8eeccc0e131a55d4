"""Makes each object's mask inside its box, and spends nothing on the rest of the image."""

from __future__ import annotations

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.tensors import Stored

MARGIN = 1  # cells around a box, which enlarging its mask reads too
STEPS = 2**15  # into which the way from one row of the grid to the next is divided


def with_logits(rows: Array, prototypes: Stored, width: int, height: int) -> Array:
    """Replaces the mask weights after each row's class with the mask's logits on the prototypes' grid, row by row.

    The prototypes have their channels first, and cover an input of this size. Away from its box, a logit is left at 0.
    """
    channels, down, across = prototypes.values.shape
    result = np.zeros((len(rows), 6 + down * across), np.float32)
    result[:, :6] = rows[:, :6]
    weights = rows[:, 6:].astype(np.float32)

    cells_per_pixel = [across / width, down / height]
    boxes = np.nan_to_num(rows[:, :4]) * np.tile(cells_per_pixel, 2)
    starts = (np.floor(boxes[:, :2]) - MARGIN).clip(0, [across - 1, down - 1]).astype(int)
    stops = (np.ceil(boxes[:, 2:]) + MARGIN).clip(1, [across, down]).astype(int)
    for at, ((left, top), (right, bottom)) in enumerate(zip(starts.tolist(), stops.tolist())):
        window = prototypes.real(prototypes.values[:, top:bottom, left:right])
        logits = result[at, 6:].reshape(down, across)
        logits[top:bottom, left:right] = (weights[at] @ window.reshape(channels, -1)).reshape(window.shape[1:])
    return result


def enlarged(logits: Array, rows: Array, columns: Array) -> Array:
    """Says where bilinear interpolation of a grid of logits is above 0, at these rising positions on the grid.

    Between two rows of the grid a logit changes linearly, so it crosses 0 at most once. Finding that place for each
    column leaves only a comparison of small integers to do for each pixel.
    """
    above, down = _cells_before(rows, len(logits))
    before, across = _cells_before(columns, logits.shape[1])
    # With one more row and column, so that the last cell has a neighbour too.
    near = logits.take(range(above[0], above[-1] + 2), 0, mode="clip")
    left = near.take(before, 1)
    wide = left + (near.take(before + 1, 1, mode="clip") - left) * across

    upper = wide[:-1]
    lower = wide[1:]
    is_inside = wide > 0
    with np.errstate(all="ignore"):
        crossing = np.where(is_inside[:-1] == is_inside[1:], STEPS, upper / (upper - lower) * STEPS).astype(np.uint16)
    band = above - above[0]
    has_crossed = (down * STEPS).astype(np.uint16)[:, None] > crossing.take(band, 0)
    return np.asarray(has_crossed ^ is_inside.take(band, 0))


def _cells_before(positions: Array, cells: int) -> tuple[Array, Array]:
    """Gives the cell whose middle lies at or before each position, and how far on to the next one the position is."""
    from_first = (positions - 0.5).clip(0, cells - 1)
    before = from_first.astype(np.intp)
    return before, (from_first - before).astype(np.float32)
