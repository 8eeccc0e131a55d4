"""Checks that a map of classes moves with the image, as that of a segmenter does."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.kinds.workers.reader import ClassReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import MIRRORED, NEARER, PLAIN, Views, Warp

SMALLEST_REGION = 0.02  # of an image, that is not of its commonest class
FEWEST_IMAGES = 3
SAME_REGIONS = 0.4  # the median intersection over union


def regions_verdict(reader: ClassReader, views: Views) -> Verdict:
    """Judges whether the regions follow a mirror and a zoom."""
    form = Form.of(reader.class_scores(views.outputs(at)) for at in range(len(views)))

    def classes(at: int, warp: Warp) -> Array:
        return form.answer(reader.class_scores(views.outputs(at, warp)))

    agreements = []
    for at in range(len(views)):
        plain = classes(at, PLAIN)
        if np.mean(plain != _commonest(plain)) < SMALLEST_REGION:
            agreements.append(np.empty(0))
        else:
            agreements.append(np.array([_overlap(plain, classes(at, warp), warp) for warp in (MIRRORED, NEARER)]))

    found = [each for each in agreements if len(each)]
    if len(found) < FEWEST_IMAGES:
        return Verdict(agreements=agreements, doubt=f"it finds regions in only {len(found)} of your images")
    if np.median(found, axis=0).min() < SAME_REGIONS:
        return Verdict(agreements=agreements, doubt="its regions do not move with the image", is_refuted=True)
    return Verdict(agreements=agreements)


def _overlap(plain: Array, warped: Array, warp: Warp) -> float:
    """Gives the intersection over union of all but the commonest class, in the part that both maps show."""
    height, width = plain.shape
    centres = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5
    cells = np.floor(warp.moved(centres, (width, height))).astype(int)
    is_shown = ((cells >= 0) & (cells < (width, height))).all(-1)
    ours = plain[is_shown]
    theirs = warped[cells[is_shown][:, 1], cells[is_shown][:, 0]]
    background = _commonest(plain)
    in_either = (ours != background) | (theirs != background)
    return float(np.mean(ours[in_either] == theirs[in_either])) if in_either.any() else 1.0


def _commonest(classes: Array) -> int:
    numbers, counts = np.unique(classes, return_counts=True)
    return int(numbers[counts.argmax()])
