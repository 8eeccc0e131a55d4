"""Learns from the float model's pictures what its output's range is, and how much error would do them no harm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.workers.pieces import by_run
from toolchain.kinds.image_to_image.workers.fidelity import ROUNDING, squared_error
from toolchain.kinds.image_to_image.workers.metric import most_change_of
from toolchain.kinds.image_to_image.workers.pictures import pictures_of
from toolchain.kinds.image_to_image.workers.reader import PictureReader
from toolchain.kinds.workers.metric import Case, MetricInput
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.contract import Levels

HARMLESS_DECIBELS = 0.15  # half of what the gate allows by default, since it has other pictures
# Shares of the float model's change, both as mean squares.
WITH_TARGETS = 0.25  # half of what the gate's check allows
WITHOUT_TARGETS = 0.125  # of a change that counts only half as far. That is 0.15 dB for a model that scores 30 dB
ERRORS = np.geomspace(0.001, 1000, 601)  # mean squares, among which the harmless one is looked for


def levels_for(reader: PictureReader, cases: Sequence[Case], read_by: Callable[[OutputReader], MetricInput]) -> Levels:
    """Finds the output's range, and the error that recovery aims to stay below."""
    runs = list(by_run(each.reference for each in cases))
    reader.verify(runs)
    levels = reader.levels_of(runs, seen=[run for each in cases for run in each.pixels or ()])

    reader.take(levels)
    data = read_by(reader)
    margin = _margin(data)
    changes = []
    own_errors = []
    for case in cases:
        pictures = pictures_of(case, data)
        inside = _inside(pictures.floats, margin if pictures.known is None else 0)
        changes.append(squared_error(pictures.floats, pictures.plain, inside))
        if pictures.target is not None:
            known = inside if pictures.known is None else pictures.known
            own_errors.append(squared_error(pictures.floats, pictures.target, known))

    change = max(float(np.mean(changes)), ROUNDING)
    most_change = most_change_of(data.settings.meaning)
    if own_errors:
        harmless = min(_error_that_loses_little(own_errors), WITH_TARGETS * min(change, most_change**2))
    else:
        harmless = WITHOUT_TARGETS * min(change, (most_change / 2) ** 2)
    if not math.isfinite(harmless):  # the gate will say that the outputs are not finite
        return levels
    # Two digits, so that another CPU's last bits quantize nothing again.
    return replace(levels, harmless_error=float(f"{math.sqrt(harmless):.2g}"))


def _error_that_loses_little(own_errors: Sequence[float]) -> float:
    """Gives the largest error that lowers the mean PSNR harmlessly, if it is unrelated to the model's own."""
    own = np.maximum(own_errors, ROUNDING)
    drops = 10 * np.log10(1 + ERRORS[:, None] / own).mean(axis=1)
    return float(np.interp(HARMLESS_DECIBELS, drops, ERRORS))


def _margin(data: MetricInput) -> float:
    """Gives the share of a tile's side that its neighbour replaces."""
    assert data.picture
    return (data.picture.overlap or 0) / 4 / max(data.picture.width, data.picture.height)


def _inside(picture: Array, margin: float) -> Array:
    """Marks the pixels that are further from the picture's edge than this share of its shorter side."""
    height, width, _ = picture.shape
    edge = int(margin * min(height, width))
    inside = np.zeros(picture.shape, bool)
    inside[edge : height - edge, edge : width - edge] = True
    return inside
