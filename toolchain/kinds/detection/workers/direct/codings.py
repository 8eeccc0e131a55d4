"""Works out how a head's values are coded, by measuring what the tail makes of them.

For each thing in turn, every coding that a head can have is given the numbers that would make it right. The first is
taken that then agrees with the tail on random values.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import sigmoid
from toolchain.kinds.detection.board.candidates import candidates
from toolchain.kinds.detection.board.head import AngleCoding, BoxCoding, Head, KeypointCoding, Level
from toolchain.kinds.detection.board.suppression import Candidates
from toolchain.kinds.detection.workers.direct.probing import Probe, Probes, are_close, pair, rounded
from toolchain.kinds.detection.workers.direct.tracing import NoFitError

BOX_CODINGS = (
    ("distances", "none"),
    ("centre", "none"),
    ("corners", "none"),
    ("offsets", "none"),
    ("yolov5", "sigmoid"),
    ("yolov5", "none"),
    ("yolov3", "sigmoid"),
    ("yolov3", "none"),
)


def with_codings(head: Head, probes: Probes) -> Head:
    """Completes a head that has its levels and places in the tail's inputs, but the codings of its outputs."""
    bins, spare = divmod(head.levels[0].box.columns, 4)
    if spare:
        raise NoFitError("a box is not made of four values, or of bins for each")
    head = head._replace(box=BoxCoding("centre", bins=bins))

    def first_right(heads: Iterable[Head], thing: str, picked: Callable[[Candidates], Array]) -> Head:
        """Gives the first head that agrees with the tail in the `picked` part of the candidates."""
        for each in heads:
            ours = picked(_first_row(each, each.levels[0], probes.noise))
            if are_close(ours, picked(probes.noise.seen)[: len(ours)]):
                return each
        raise NoFitError(f"it makes {thing} in a way that no head does")

    head = first_right(_with_score_rules(head), "scores", lambda seen: seen.scores)
    if head.angle:
        head = first_right(_with_angle_codings(head, probes), "angles", lambda seen: seen.more)
    head = first_right(_with_box_codings(head, probes), "boxes", lambda seen: seen.boxes)
    if head.keypoints:
        head = first_right(_with_keypoint_codings(head, probes), "keypoints", lambda seen: seen.more)
    return head


def _first_row(head: Head, level: Level, probe: Probe) -> Candidates:
    """Decodes the first row of a level's cells, which is enough to choose by."""
    return candidates(head._replace(levels=(level._replace(rows=1),)), probe.given, min_score=0)


def _with_score_rules(head: Head) -> Iterator[Head]:
    for activation, of_objectness in product(("none", "sigmoid", "softmax"), ("none", "sigmoid")):
        yield head._replace(score=head.score._replace(activation=activation, objectness_activation=of_objectness))


def _with_angle_codings(head: Head, probes: Probes) -> Iterator[Head]:
    at_zero = probes.zeros.seen.more[0, 0]
    at_one = probes.ones.seen.more[0, 0]
    activated = {"none": np.arange(2), "sigmoid": sigmoid(np.arange(2))}
    for activation, (low, high) in activated.items():
        scale = (at_one - at_zero) / (high - low)
        offset = at_zero / scale - low
        yield head._replace(angle=AngleCoding(activation=activation, offset=rounded(offset), scale=rounded(scale)))


def _with_box_codings(head: Head, probes: Probes) -> Iterator[Head]:
    for y_first, (coding, activation) in product((False, True), BOX_CODINGS):
        rule = BoxCoding(coding, bins=head.box.bins, activation=activation, y_first=y_first)
        if coding == "offsets":
            rule = rule._replace(variances=_variances(probes))
        first = head.levels[0]
        if first.stride[0]:
            without_offset = _first_row(head._replace(box=rule), first, probes.zeros).boxes[0, 0]
            offset = (probes.zeros.seen.boxes[0, 0] - without_offset) / first.stride[0]
            rule = rule._replace(cell_offset=round(float(offset), 5))
        yield _with_anchors(head._replace(box=rule), probes.noise)


def _variances(probes: Probes) -> tuple[float, float]:
    """Measures by how much of its anchor a value of 1 moves a box, and the logarithm of how much it enlarges it."""
    x, _, width, _ = probes.zeros.seen.boxes[0]
    moved_x, _, enlarged_width, _ = probes.ones.seen.boxes[0]
    return rounded((moved_x - x) / width), rounded(np.log(enlarged_width / width))


def _with_anchors(head: Head, probe: Probe) -> Head:
    """Measures the anchors, which are all 1 so far. In every coding, a box's size is proportional to its anchor."""
    levels = []
    start = 0
    for level in head.levels:
        ours = _first_row(head, level, probe).boxes[:, 2:]
        ratios = probe.seen.boxes[start : start + len(ours), 2:] / ours
        anchors = np.median(ratios.reshape(level.columns, -1, 2), axis=0)
        levels.append(level._replace(anchors=tuple(map(pair, anchors))))
        start += level.rows * len(ours)
    return head._replace(levels=tuple(levels))


def _with_keypoint_codings(head: Head, probes: Probes) -> Iterator[Head]:
    assert head.keypoints
    level = head.levels[0]
    at_zero = probes.zeros.seen.more[0, :2]
    moved = probes.ones.seen.more[0, :2] - at_zero
    offset = round(float(at_zero[0] / level.stride[0]), 5) if level.stride[0] else 0.0
    units = {"absolute": (1, 1), "stride": level.stride, "anchor": level.anchors[0]}
    for (coding, unit), activation in product(units.items(), ("none", "sigmoid")):
        rule = KeypointCoding(
            coding,
            values=head.keypoints.values,
            scale=pair(moved / unit),
            cell_offset=offset,
            activation=activation,
        )
        yield head._replace(keypoints=rule)
