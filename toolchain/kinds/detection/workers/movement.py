"""Checks that a detector's boxes move with the image. Those of a model that is read by the wrong decoder do not."""

from collections.abc import Iterable

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.reader import OutputReader

FOLLOWING = 0.4  # At least this share of the boxes must follow the image.
SLACK = 0.25  # of the move, by which an edge may miss its place


def boxes_follow(reader: OutputReader, pairs: Iterable[tuple[Tensors, Tensors]], move: tuple[int, int]) -> Check:
    """Checks the outputs for images, each beside those for the same image moved right and down by so many pixels."""
    size = np.tile(reader.size, 2)
    step = np.tile(move, 2)
    followed = [
        _followed(reader.decode(before)[:, :6], reader.decode(after)[:, :6], step=step, size=size)
        for before, after in pairs
    ]
    return Check.of_share("boxes", np.concatenate(followed), FOLLOWING)


def _followed(before: Array, after: Array, *, step: Array, size: Array) -> Array:
    """Says for each confident box that stays in the picture whether one of its class is where it should now be."""
    slack = SLACK * np.abs(step)
    before = before[before[:, 4] >= CONFIDENT]
    expected = before[:, :4] + step
    leaves = _is_inside(before[:, :4], size) & ~_is_inside(expected, size)
    # The picture's border may have cut an edge short, before or after the move.
    was_visible = (before[:, :4] >= -slack) & (before[:, :4] <= size + slack)
    visible = was_visible & (expected >= 0) & (expected <= size)
    in_place = (np.abs(expected[:, None] - after[:, :4]) <= slack) | ~visible[:, None]
    same_class = before[:, 5:6] == after[:, 5]
    found = (in_place.all(2) & same_class).any(1) & visible.any(1)
    return np.asarray(found[~leaves])


def _is_inside(corners: Array, size: Array) -> Array:
    """Says whether each box's centre is in the picture."""
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    return np.asarray(((centres >= 0) & (centres <= size[:2])).all(1))
