"""Checks that objects' masks move with the image, as those of a model that is read rightly do."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.evidence import Sighting, objects_verdict
from toolchain.kinds.instance_segmentation.board.decoders import mask_logits
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import Views

POINTS = 16  # along each side of a box, at which two masks are compared
SAME_MASK = 0.7  # intersection over union


def masks_verdict(reader: OutputReader, views: Views) -> Verdict:
    """Judges a decoder of boxes with masks."""
    return objects_verdict(reader, views, parts="masks", likeness=_same_mask, least=SAME_MASK)


def _same_mask(sighting: Sighting, size: tuple[int, int]) -> float:
    """Gives the intersection over union of an object's mask and its partner's, at a grid of points in its box."""
    assert sighting.partner is not None
    left, top, right, bottom = sighting.row[:4]
    points = np.stack(np.meshgrid(np.linspace(left, right, POINTS), np.linspace(top, bottom, POINTS)), axis=-1)
    ours = _covers(sighting.row, points, size)
    theirs = _covers(sighting.partner, sighting.warp.moved(points, size), size)
    return float((ours & theirs).sum() / max((ours | theirs).sum(), 1))


def _covers(row: Array, points: Array, size: tuple[int, int]) -> Array:
    """Tells for each point whether an object's mask covers it."""
    (logits,) = mask_logits(row[None], *size)
    grid = np.array(logits.shape[::-1])
    cells = (points / size * grid).astype(int).clip(0, grid - 1)
    return np.asarray(logits[cells[..., 1], cells[..., 0]] > 0)
