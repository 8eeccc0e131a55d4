from collections.abc import Sequence

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.detection.board.suppression import areas, intersections, overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.detection.workers.coco import CocoScore
from toolchain.kinds.detection.workers.comparison import Comparison
from toolchain.kinds.detection.workers.geometry import Geometry
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.workers.metric import Measure, MetricInput

NEAR_CHANCE = 0.02
SILENT = 0.01  # a best score, below which boxes are in the right places only because there are so many


def score(data: MetricInput, kind: type[Geometry] = Geometry, name: str = "map") -> Measure:
    """COCO's mAP, where objects overlap as this kind of geometry says."""
    assert data.picture is not None
    geometry = kind(data.picture, data.settings)
    confusions = []
    coco = CocoScore()
    of_boxes = CocoScore()
    comparison = Comparison(geometry)
    for case, ours, theirs in data.decoded():
        comparison.add(ours, theirs)
        if data.labelled:
            assert case.sample.size
            scene = Scene(*case.sample.size, data.picture)
            labels = [Box(*each) for each in case.label]
            found = np.hstack([scene.boxes_in_image(ours), ours[:, 4:6]])
            shares = geometry.overlaps_with_labels(ours, labels, scene) if len(ours) and labels else None
            coco.add(found, labels, None if shares is None else _with_crowds(shares, found, labels))
            if kind is not Geometry:
                of_boxes.add(found, labels)
            confusions += _confusions(found, labels)
        else:
            sure = theirs[theirs[:, 4] >= CONFIDENT]
            labels = [Box(x, y, right - x, bottom - y, label) for x, y, right, bottom, _, label in sure[:, :6].tolist()]
            coco.add(ours[:, :6], labels, geometry.overlaps(ours, sure) if len(ours) and labels else None)

    precision = coco.by_overlap()
    best = comparison.best_score
    # Labels may show a model to be good although all its scores are low.
    checks = list(comparison.checks(min(CONFIDENT, best / 2) if data.labelled and best else CONFIDENT))
    nothing = f"The float model finds nothing: its best score is {best:.2f}."
    if precision is None:
        if data.labelled:
            raise BuildError("The labels hold no box, so there is nothing to measure.", "Check the dataset's `labels`.")
        silent = float(all((rows[:, 4] < CONFIDENT).all() for rows in comparison.ours))
        return Measure({"agreement": silent}, lambda _: silent, checks, nothing)
    if not data.labelled:
        return Measure({"agreement": float(precision[0])}, lambda times: float(coco.resampled(times)[0]), checks)
    doubt = None
    if precision.mean() <= NEAR_CHANCE or best < SILENT:
        doubt = nothing if best < CONFIDENT else f"The float model scores {precision.mean():.3f} mAP, near chance."
    scores = {name: float(precision.mean()), f"{name}50": float(precision[0])}
    if (upright := of_boxes.by_overlap()) is not None:
        scores["box_map"] = float(upright.mean())
    return Measure(scores, lambda times: float(coco.resampled(times).mean()), checks, doubt, confusions=confusions)


def _with_crowds(shares: Array, found: Array, labels: Sequence[Box]) -> Array:
    """Whatever lies in a crowd's box is excused."""
    inside = intersections(found, _corners(labels)) / areas(found).clip(min=1e-9)[:, None]
    return np.where([each.crowd for each in labels], inside, shares)


def _confusions(found: Array, labels: Sequence[Box]) -> list[tuple[int, int]]:
    """Each true box's class, with that of the best-scoring box that lies on it."""
    found = found[found[:, 4] >= CONFIDENT]
    votes = (overlaps(_corners(labels), found) >= SAME_OBJECT) * found[:, 4]
    return [(box.label, int(found[each.argmax(), 5])) for box, each in zip(labels, votes, strict=True) if each.any()]


def _corners(labels: Sequence[Box]) -> Array:
    return np.reshape([(box.left, box.top, box.left + box.width, box.top + box.height) for box in labels], (-1, 4))
