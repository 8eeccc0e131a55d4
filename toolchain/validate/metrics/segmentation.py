from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.contract import Picture
from toolchain.data.placement import place
from toolchain.data.records import Array
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.validate.metrics.cases import Exam, Measure
from toolchain.validate.metrics.hints import CHECK_CONTRACT

UNLABELLED = 255  # as in Pascal VOC and Cityscapes
IGNORED = -1


def score(exam: Exam) -> Measure:
    assert exam.picture is not None
    picture, threshold = exam.picture, cache(exam.threshold)
    areas: list[tuple[int, int, int, int]] = []  # sample, class, pixels that both give it, pixels that either does
    float_classes: set[int] = set()
    for number, case in enumerate(exam.cases):
        ours, classes = _classes(exam.decode(case.outputs), picture, threshold)
        truth, _ = _classes(exam.decode(case.reference), picture, threshold)
        float_classes.update(np.unique(truth).tolist())
        if exam.labelled:
            truth = _mask(exam.masks[case.label], picture, exam.label_offset, binary=classes == 1)
        ours, truth = ours[truth >= 0], truth[truth >= 0]
        for label in np.union1d(ours, truth).tolist():
            a, b = ours == label, truth == label
            areas.append((number, label, int((a & b).sum()), int((a | b).sum())))
    if not areas:
        raise BuildError("The masks leave every pixel unlabelled, so there is nothing to measure.")
    if len(float_classes) == 1:
        warn(f"The float model gives class {float_classes.pop()} for every pixel. {CHECK_CONTRACT}")
    samples, labels, shared, either = np.transpose(areas)

    def mean_overlap(times: Array) -> float:
        both, any_ = (np.bincount(labels, pixels * times[samples]) for pixels in (shared, either))
        both, any_ = both[any_ > 0], any_[any_ > 0]
        # A class that the float model gives to three stray pixels should not weigh as much as the road.
        weights = np.ones(len(both)) if exam.labelled else np.sqrt(any_)
        return float(np.average(both / any_, weights=weights)) if len(both) else np.nan

    return Measure({"miou" if exam.labelled else "agreement": mean_overlap(np.ones(number + 1))}, mean_overlap)


def _classes(output: Array, picture: Picture, threshold: Callable[[], float]) -> tuple[Array, int | None]:
    """The class at each pixel of the input, and the number of score channels."""
    values = output[0] if output.ndim > 2 and output.shape[0] == 1 else output
    if values.ndim == 3:
        aspect = picture.height / picture.width
        first, last = (abs(np.log(values.shape[at] / values.shape[at + 1] / aspect)) for at in (1, 0))
        values = values if first <= last else values.transpose(2, 0, 1)
    elif values.ndim == 2:
        values = values[None]
    else:
        raise BuildError(f"An output of shape {list(output.shape)} is no segmentation.", "Set `task` or a `decoder`.")
    if len(values) > 1:
        classes, channels = values.argmax(0), len(values)
    elif values.dtype.kind == "f":
        classes, channels = values[0] > threshold(), 1
    else:
        classes, channels = values[0], None
    return _nearest(classes.astype(np.int64), picture.width, picture.height), channels


def _mask(path: Path, picture: Picture, offset: int, *, binary: bool) -> Array:
    with Image.open(path) as image:
        mask = np.asarray(image).astype(np.int64)
    mask = (mask > 0).astype(np.int64) if binary else np.where(mask == UNLABELLED, IGNORED, mask + offset)
    where = place(mask.shape[1], mask.shape[0], picture)
    canvas = np.full((picture.height, picture.width), IGNORED)
    in_input, in_image = where.overlap(picture)
    canvas[in_input] = _nearest(mask, where.width, where.height)[in_image]
    return canvas


def _nearest(grid: Array, width: int, height: int) -> Array:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip((height, width), grid.shape, strict=True)
    )
    return np.asarray(grid[np.ix_(rows, columns)])
