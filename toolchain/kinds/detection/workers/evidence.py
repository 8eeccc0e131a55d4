from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.workers.reader import OutputReader


def same_boxes(reader: OutputReader, plain: Sequence[Tensors], mirrored: Sequence[Tensors]) -> Array:
    """How surely an image's objects are found again in its mirror, and not in another image's."""
    ours, theirs = ([reader.decode(each)[:, :6].copy() for each in side] for side in (plain, mirrored))
    for rows in theirs:
        rows[:, [0, 2]] = reader.size[0] - rows[:, [2, 0]]
    strangers = [*theirs[1:], theirs[0]]
    found = [
        _found_again(rows, own) - _found_again(rows, other)
        for rows, own, other in zip(ours, theirs, strangers, strict=True)
    ]
    return np.asarray(np.log1p(np.clip(found, 0, None)))


def _found_again(rows: Array, others: Array) -> float:
    rows, others = (each[each[:, 4] >= CONFIDENT] for each in (rows, others))
    shares = overlaps(rows, others) * (rows[:, 5:] == others[:, 5])
    return float(rows[:, 4] @ (shares * (shares >= SAME_OBJECT) * others[:, 4]).max(1, initial=0))
