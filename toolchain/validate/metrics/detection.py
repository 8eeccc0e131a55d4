import numpy as np

from toolchain.contract import Picture
from toolchain.data.placement import place
from toolchain.data.records import Array
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.validate.coco import CocoScore
from toolchain.validate.metrics.cases import Exam, Measure
from toolchain.validate.metrics.hints import CHECK_CONTRACT

CONFIDENT = 0.3  # without labels, the float model's boxes from this score up are the truth
NEAR_CHANCE = 0.02


def score(exam: Exam) -> Measure:
    assert exam.picture is not None
    coco, is_float = CocoScore(), True
    for case in exam.cases:
        found, is_float = _rows(exam.decode(case.outputs)), case.outputs is case.reference
        if exam.labelled:
            coco.add(_in_image(found, case.sample["width"], case.sample["height"], exam.picture), case.label)
        else:
            sure = [row for row in _rows(exam.decode(case.reference)).tolist() if row[4] >= CONFIDENT]
            coco.add(found, [[x, y, right - x, bottom - y, label, 0] for x, y, right, bottom, _, label in sure])
    precision = coco.by_overlap()
    if precision is None:
        cause = (
            "The labels hold no box" if exam.labelled else f"The float model finds nothing with a score of {CONFIDENT}"
        )
        raise BuildError(
            f"{cause}, so there is nothing to measure.", "Check the images, `decoder` and the input table."
        )
    if not exam.labelled:
        return Measure({"agreement": float(precision[0])}, lambda times: float(coco.resampled(times)[0]))
    if is_float and precision.mean() < NEAR_CHANCE:
        warn(f"The float model scores {precision.mean():.3f} mAP, near chance. {CHECK_CONTRACT} Then `classes`.")
    scores = {"map": float(precision.mean()), "map50": float(precision[0])}
    return Measure(scores, lambda times: float(coco.resampled(times).mean()))


def _rows(found: Array) -> Array:
    if found.size and (found.ndim != 2 or found.shape[1] != 6):
        raise BuildError(
            f"The decoder gave an array of shape {list(found.shape)}.",
            "Return a row for each box: left, top, right, bottom, score, class.",
        )
    rows = found.reshape(-1, 6).astype(np.float64)
    return rows[np.isfinite(rows).all(1)]


def _in_image(found: Array, width: int, height: int, picture: Picture) -> Array:
    where = place(width, height, picture)
    corners = (found[:, :4] - [where.left, where.top] * 2) * ([width / where.width, height / where.height] * 2)
    return np.hstack([corners.clip(0, [width, height] * 2), found[:, 4:]])
