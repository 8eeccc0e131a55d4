from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form, is_clear
from toolchain.board.placement import place
from toolchain.board.preprocess import without_far_ends
from toolchain.errors import BuildError
from toolchain.kinds.segmentation.workers.comparison import Comparison
from toolchain.kinds.segmentation.workers.masks import Overlaps, resized, score_maps
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.metric import Measure, MetricInput
from toolchain.records.contract import Picture

UNLABELLED = 255  # as in Pascal VOC and Cityscapes
IGNORED = -1
NEAR_CHANCE = 0.05  # of the way from chance to a perfect score


def score(data: MetricInput) -> Measure:
    """Measures the mean intersection over union with the masks, or else with the float model's classes."""
    assert data.picture is not None
    picture = data.picture

    def maps(outputs: Tensors) -> Array:
        return score_maps(data.decode(outputs), picture)

    form = Form.of(map(maps, data.references()))
    overlaps = Overlaps()
    comparison = Comparison()
    float_classes: set[int] = set()
    confusions: list[tuple[int, int]] = []
    for case in data.cases:
        reference = maps(case.reference)
        ours = form.answer(maps(case.outputs))
        theirs = form.answer(reference).clip(min=0)
        float_classes.update(np.unique(theirs).tolist())
        if case.outputs is not case.reference:
            if isinstance(case.reference, Digest):
                sure = case.reference.found["sure"]
            else:
                sure = is_clear(form.margin(reference))
            rows, columns = theirs.shape
            comparison.add(ours=resized(ours, columns, rows), theirs=theirs, sure=sure)
        ours = resized(ours, picture.width, picture.height)
        if data.labelled:
            binary = len(reference) == 1 and form is not Form.NUMBERS
            truth = _mask(data.masks[case.label], picture, data.label_offset, binary=binary)
            confusions += [(label, _commonest(ours[truth == label])) for label in np.unique(truth[truth >= 0]).tolist()]
        else:
            truth = resized(theirs, picture.width, picture.height)
        overlaps.add(ours, truth)
    if not overlaps.rows:
        raise BuildError("The masks leave every pixel unlabelled, so there is nothing to measure.")

    name = "miou" if data.labelled else "agreement"
    weighted = overlaps.mean if data.labelled else overlaps.weighted
    doubt = None
    if len(float_classes) == 1:
        doubt = f"The float model gives class {float_classes.pop()} for every pixel."
    elif data.labelled and weighted() < (chance := _chance(overlaps)) + NEAR_CHANCE * (1 - chance):
        doubt = f"The float model scores {weighted():.3f} mIoU, and chance would score {chance:.3f}."
    return Measure(
        scores={name: weighted()},
        weighted=weighted,
        checks=list(comparison.checks()),
        doubt=doubt,
        confusions=confusions,
    )


def _chance(overlaps: Overlaps) -> float:
    """Gives the mIoU of as many pixels of each class, put anywhere."""
    _, given, wanted = overlaps.areas()
    both = given * wanted / wanted.sum()
    return float(np.mean(both / (given + wanted - both)))


def _commonest(classes: Array) -> int:
    return int(np.bincount(classes.clip(min=0)).argmax())


def _mask(path: Path, picture: Picture, offset: int, *, binary: bool) -> Array:
    """Reads a label's mask as it lies in the input. Unlabelled pixels and padding are IGNORED."""
    with Image.open(path) as image:
        mask = without_far_ends(np.asarray(image), picture).astype(np.int64)
    mask = np.where(mask == UNLABELLED, IGNORED, mask + offset)
    if binary:
        mask = mask.clip(max=1)
    where = place(mask.shape[1], mask.shape[0], picture)
    canvas = np.full((picture.height, picture.width), IGNORED)
    in_input, in_image = where.overlap(picture)
    canvas[in_input] = resized(mask, where.width, where.height)[in_image]
    return canvas
