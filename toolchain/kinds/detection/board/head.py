"""A detector's head, bound to one model's outputs: where each value lies, and what it means.

It is plain data, and leaves nothing to be guessed from a frame. Python and C read the same one. Candidates are ordered
by level, row, column and anchor, and of two with the same score the earlier wins.
"""

from __future__ import annotations

from typing import Any, NamedTuple

PARTS = ("box", "scores", "objectness", "class_id", "keypoints", "mask_weights", "angle", "rest")


class Place(NamedTuple):
    """Where one part of a level's candidates lies among an output's flat values. Cells are counted row by row.

    A value is at `start + cell * cell_step + anchor * anchor_step + column * column_step`.
    """

    output: str
    start: int
    columns: int
    cell_step: int
    anchor_step: int
    column_step: int


class Level(NamedTuple):
    """A grid with one candidate for each anchor in each cell. A plain list is one row of cells with a stride of 0."""

    rows: int
    columns: int
    stride: tuple[float, float]  # across and down, in pixels
    anchors: tuple[tuple[float, float], ...]  # width and height in pixels: the unit of a box's values
    box: Place
    scores: Place  # a column for each class and any background, or one alone beside `class_id`
    objectness: Place | None = None
    class_id: Place | None = None  # a value within a quarter of a whole number is that number
    keypoints: Place | None = None
    mask_weights: Place | None = None
    angle: Place | None = None
    rest: Place | None = None  # columns that the task does not read


class BoxCoding(NamedTuple):
    """How four values `a, b` (two pairs of x and y) become a box, where `point = (cell + cell_offset) * stride`.

    centre:     centre = point + a * anchor                     size = b * anchor
    corners:    near = point + a * anchor                       far = point + b * anchor
    distances:  near = point - a * anchor                       far = point + b * anchor
    offsets:    centre = point + a * variances[0] * anchor      size = exp(b * variances[1]) * anchor
    yolov5:     centre = point + (2 * f(a) - 0.5) * stride      size = (2 * f(b)) ** 2 * anchor
    yolov3:     centre = point + f(a) * stride                  size = exp(b) * anchor

    `f` is the activation. An exponent is at most 20.
    """

    coding: str
    cell_offset: float = 0.0
    bins: int = 1  # with more, each value is the mean bin under the softmax of so many neighbouring columns
    variances: tuple[float, float] = (1.0, 1.0)
    activation: str = "none"  # or "sigmoid"
    y_first: bool = False  # each pair is y and x, and so is each keypoint


class ScoreRule(NamedTuple):
    """A class's score is its activated column, times any activated objectness."""

    activation: str = "none"  # or "sigmoid", or "softmax" over all columns
    background: str = "none"  # or "first" or "last": that column is no class
    objectness_activation: str = "none"  # or "sigmoid"
    root: bool = False  # the score is the square root of that product, with both factors clipped to 0 and 1


class KeypointCoding(NamedTuple):
    """How a pair of values `v` becomes a keypoint, where `point = (cell + cell_offset) * stride`.

    absolute:  v * scale
    stride:    point + v * scale * stride
    anchor:    point + v * scale * anchor
    """

    coding: str
    values: int  # of each keypoint: 2, or 3 with a confidence. Without, the confidence is 1
    scale: tuple[float, float] = (1.0, 1.0)
    cell_offset: float = 0.0
    activation: str = "none"  # or "sigmoid", of the confidence


class AngleCoding(NamedTuple):
    """The angle is `(f(v) + offset) * scale` radians, clockwise. `distances` are measured along the box's own axes."""

    activation: str = "none"  # or "sigmoid"
    offset: float = 0.0
    scale: float = 1.0


class Prototypes(NamedTuple):
    """The maps whose sum, by a box's `mask_weights`, is its mask as logits."""

    output: str
    channels: int
    rows: int
    columns: int
    channels_last: bool = False


class Head(NamedTuple):
    """All that is needed to read a detector's candidates from its outputs."""

    levels: tuple[Level, ...]
    box: BoxCoding
    score: ScoreRule
    suppression: str = "greedy"  # or "averaged", "rotated" or "none"
    keypoints: KeypointCoding | None = None
    angle: AngleCoding | None = None
    prototypes: Prototypes | None = None
    is_list: bool = False  # its one level has as many candidates as the outputs hold, which may vary
    count_output: str | None = None  # its one value says how many of a list's candidates are real

    @property
    def classes(self) -> int | None:
        """The number of classes that it tells apart, or None if its candidates give their class by number."""
        level = self.levels[0]
        if level.class_id:
            return None
        if self.score.background == "none":
            return level.scores.columns
        return level.scores.columns - 1

    @property
    def outputs(self) -> set[str]:
        """The names of the outputs that it reads."""
        places = (getattr(level, part) for level in self.levels for part in PARTS)
        names = {place.output for place in places if place}
        if self.prototypes:
            names.add(self.prototypes.output)
        if self.count_output:
            names.add(self.count_output)
        return names

    def to_json(self) -> dict[str, Any]:
        written: dict[str, Any] = _written(self)
        return written

    @classmethod
    def from_json(cls, written: Any) -> Head:
        head: Head = _read(cls, written)
        return head


_RECORDS: dict[type, dict[str, type]] = {
    Head: {
        "levels": Level,
        "box": BoxCoding,
        "score": ScoreRule,
        "keypoints": KeypointCoding,
        "angle": AngleCoding,
        "prototypes": Prototypes,
    },
    Level: dict.fromkeys(PARTS, Place),
}


def _written(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _written(each) for name, each in value._asdict().items() if each is not None}
    if isinstance(value, tuple):
        return [_written(each) for each in value]
    return value


def _read(record: Any, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_read(record, each) for each in value)
    if isinstance(value, dict):
        inner = _RECORDS.get(record, {})
        return record(**{name: _read(inner.get(name), each) for name, each in value.items()})
    return value
