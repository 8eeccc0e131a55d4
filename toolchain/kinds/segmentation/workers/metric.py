from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form, is_clear
from toolchain.board.placement import place
from toolchain.errors import BuildError
from toolchain.kinds.segmentation.workers.masks import Overlaps, resized, score_maps
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.metric import Measure, MetricInput
from toolchain.records.contract import Picture

UNLABELLED = 255  # as in Pascal VOC and Cityscapes
IGNORED = -1
FEWEST_PIXELS = 4  # of a class in one sample
NEAR_CHANCE = 0.05  # of the way from chance to a perfect score


def score(data: MetricInput) -> Measure:
    assert data.picture is not None
    picture = data.picture

    def maps(outputs: Tensors) -> Array:
        return score_maps(data.decode(outputs), picture)

    form, overlaps, regions = Form.of(map(maps, data.references())), Overlaps(), Regions()
    float_classes: set[int] = set()
    confusions: list[tuple[int, int]] = []
    for case in data.cases:
        reference = maps(case.reference)
        ours, theirs = form.answer(maps(case.outputs)), form.answer(reference).clip(min=0)
        float_classes.update(np.unique(theirs).tolist())
        if case.outputs is not case.reference:
            sure = (
                case.reference.found["sure"] if isinstance(case.reference, Digest) else is_clear(form.margin(reference))
            )
            regions.add(resized(ours, *theirs.shape[::-1])[sure], theirs[sure])
        ours, truth = (resized(each, picture.width, picture.height) for each in (ours, theirs))
        if data.labelled:
            binary = len(reference) == 1 and form is not Form.NUMBERS
            truth = _mask(data.masks[case.label], picture, data.label_offset, binary=binary)
            confusions += [(label, _commonest(ours[truth == label])) for label in np.unique(truth[truth >= 0]).tolist()]
        overlaps.add(ours, truth)
    if not overlaps.rows:
        raise BuildError("The masks leave every pixel unlabelled, so there is nothing to measure.")

    name, weighted = ("miou", overlaps.mean) if data.labelled else ("agreement", overlaps.weighted)
    doubt = None
    if len(float_classes) == 1:
        doubt = f"The float model gives class {float_classes.pop()} for every pixel."
    elif data.labelled and weighted() < (chance := _chance(overlaps)) + NEAR_CHANCE * (1 - chance):
        doubt = f"The float model scores {weighted():.3f} mIoU, and chance would score {chance:.3f}."
    return Measure({name: weighted()}, weighted, regions.checks(), doubt, confusions=confusions)


class Regions:
    """How much of each class's pixels in one model's map has that class in the other's, sample by sample."""

    def __init__(self) -> None:
        self._kept: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)

    def add(self, ours: Array, theirs: Array) -> None:
        same = ours == theirs
        for side, title in ((theirs, "the float model's pixels given again"), (ours, "pixels that float gives too")):
            for label, pixels in zip(*np.unique(side, return_counts=True), strict=True):
                if pixels >= FEWEST_PIXELS:
                    self._kept[f"class {label}, {title}"].append((same[side == label].mean(), pixels))

    def checks(self) -> list[Check]:
        columns = {name: np.transpose(rows) for name, rows in self._kept.items()}
        return alike(Check.of_share(name, kept, SAME_ANSWER, np.sqrt(area)) for name, (kept, area) in columns.items())


def _chance(overlaps: Overlaps) -> float:
    """The mIoU of as many pixels of each class, put anywhere."""
    _, given, wanted = overlaps.areas()
    both = given * wanted / wanted.sum()
    return float(np.mean(both / (given + wanted - both)))


def _commonest(classes: Array) -> int:
    return int(np.bincount(classes.clip(min=0)).argmax())


def _mask(path: Path, picture: Picture, offset: int, *, binary: bool) -> Array:
    with Image.open(path) as image:
        mask = np.asarray(image).astype(np.int64)
    mask = (mask > 0).astype(np.int64) if binary else np.where(mask == UNLABELLED, IGNORED, mask + offset)
    where = place(mask.shape[1], mask.shape[0], picture)
    canvas = np.full((picture.height, picture.width), IGNORED)
    in_input, in_image = where.overlap(picture)
    canvas[in_input] = resized(mask, where.width, where.height)[in_image]
    return canvas
