"""Scores a detector by COCO's mAP: against labels, or else against the float model's confident boxes."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.detection.workers.coco import CocoScore, corners_of_labels
from toolchain.kinds.detection.workers.comparison import Comparison
from toolchain.kinds.detection.workers.geometry import Geometry
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.workers.metric import Measure, MetricInput

NEAR_CHANCE = 0.02
SILENT = 0.01  # Below this best score, boxes are in the right places only because there are so many.


def score(data: MetricInput, kind: type[Geometry] = Geometry, name: str = "map") -> Measure:
    """Measures COCO's mAP, where objects overlap as this kind of geometry says."""
    assert data.picture is not None
    geometry = kind(data.picture, data.settings)
    if data.labelled:
        return _by_labels(data, geometry, name)
    return _by_agreement(data, geometry)


def _by_labels(data: MetricInput, geometry: Geometry, name: str) -> Measure:
    of_shapes = CocoScore()
    of_boxes = CocoScore()  # only for objects that have more than a box
    comparison = Comparison(geometry)
    confusions = []
    for case, ours, theirs in data.decoded():
        comparison.add(ours, theirs)
        assert case.sample.size
        width, height = case.sample.size
        scene = Scene(width=width, height=height, picture=geometry.picture)
        labels = [Box(*each) for each in case.label]
        found = np.hstack([scene.boxes_in_image(ours), ours[:, 4:6]])
        shape_overlaps = geometry.overlaps_with_labels(ours, labels, scene) if len(ours) and labels else None
        of_shapes.add(found, labels, shape_overlaps)
        if type(geometry) is not Geometry:
            of_boxes.add(found, labels)
        confusions += _confusions(found, labels)

    precision = of_shapes.by_overlap()
    if precision is None:
        raise BuildError("The labels hold no box, so there is nothing to measure.", "Check the dataset's `labels`.")
    mean_precision = float(precision.mean())
    scores = {name: mean_precision, f"{name}50": float(precision[0])}
    box_precision = of_boxes.by_overlap()
    if box_precision is not None:
        scores["box_map"] = float(box_precision.mean())

    # Labels may show a model to be good although all its scores are low.
    best = comparison.best_score
    confident = min(CONFIDENT, best / 2) if best else CONFIDENT
    return Measure(
        scores=scores,
        weighted=lambda times: float(of_shapes.resampled(times).mean()),
        checks=list(comparison.checks(confident)),
        doubt=_doubt(mean_precision, best_score=best),
        confusions=confusions,
    )


def _by_agreement(data: MetricInput, geometry: Geometry) -> Measure:
    """Measures mAP 50, with the float model's confident objects as the truth."""
    coco = CocoScore()
    comparison = Comparison(geometry)
    for _, ours, theirs in data.decoded():
        comparison.add(ours, theirs)
        confident = theirs[theirs[:, 4] >= CONFIDENT]
        shape_overlaps = geometry.overlaps(ours, confident) if len(ours) and len(confident) else None
        coco.add(ours[:, :6], _as_labels(confident), shape_overlaps)

    checks = list(comparison.checks())
    precision = coco.by_overlap()
    if precision is None:
        finds_nothing_either = all((rows[:, 4] < CONFIDENT).all() for rows in comparison.ours)
        agreement = 1.0 if finds_nothing_either else 0.0
        return Measure(
            scores={"agreement": agreement},
            weighted=lambda _: agreement,
            checks=checks,
            doubt=_finds_nothing(comparison.best_score),
        )
    return Measure(
        scores={"agreement": float(precision[0])},
        weighted=lambda times: float(coco.resampled(times)[0]),
        checks=checks,
    )


def _doubt(mean_precision: float, *, best_score: float) -> str | None:
    if mean_precision > NEAR_CHANCE and best_score >= SILENT:
        return None
    if best_score < CONFIDENT:
        return _finds_nothing(best_score)
    return f"The float model scores {mean_precision:.3f} mAP, near chance."


def _finds_nothing(best_score: float) -> str:
    return f"The float model finds nothing: its best score is {best_score:.2f}."


def _as_labels(rows: Array) -> list[Box]:
    return [
        Box(left=left, top=top, width=right - left, height=bottom - top, label=int(label))
        for left, top, right, bottom, _, label in rows[:, :6].tolist()
    ]


def _confusions(found: Array, labels: Sequence[Box]) -> list[tuple[int, int]]:
    """Pairs each label's class with that of the best-scoring box that lies on it."""
    found = found[found[:, 4] >= CONFIDENT]
    lies_on_label = overlaps(corners_of_labels(labels), found) >= SAME_OBJECT
    confusions = []
    for box, lies_on_it in zip(labels, lies_on_label, strict=True):
        rows = found[lies_on_it]
        if len(rows):
            best = rows[rows[:, 4].argmax()]
            confusions.append((box.label, int(best[5])))
    return confusions
