"""The outputs of a model that gives one pose: where each value lies, and what it means.

It is plain data, and leaves nothing to be guessed from a frame. Python and C read the same one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

PARTS = ("x", "y", "confidence", "heatmaps", "presence")


class Part(NamedTuple):
    """Where a value, or a map of values, lies for each keypoint among an output's flat values.

    A value is at `start + keypoint * keypoint_step + row * row_step + column * column_step`.
    """

    output: str
    start: int = 0
    keypoint_step: int = 0
    rows: int = 1
    columns: int = 1
    row_step: int = 0
    column_step: int = 0
    logits: bool = False  # a sigmoid makes confidences of them


class PoseHead(NamedTuple):
    """A keypoint is at `place * scale + shift` in the input's pixels. Its `place` depends on the coding.

    coordinates:  `x` and `y`. Without a `confidence`, that is 1.
    bins:         the highest column of `x`, and of `y`. The lower of those two values is the confidence.
    heatmaps:     the column and row of the highest value in `heatmaps`, which is the confidence.

    Of equal values the first wins, row by row. The refinement then moves the keypoint:

    quarter:   a quarter of a cell towards the higher neighbour, across and down. It does not move a peak that is in the
               first two or the last of the rows or columns.
    parabola:  along each axis, to the top of the parabola through the logarithms of the peak and its two neighbours,
               each of which is at least 0.001. It does not move along an axis on which it is at the edge.
    offsets:   by the pixels that the maps `x` and `y` hold at the peak.
    mean:      to the mean column and row, weighted by `heatmaps`, of the 7 x 7 cells around its own. It moves only if
               it lies on the map and one of those weights is at least 0.5.

    Confidences are clipped to 0 and 1. The pose's score is its `presence`, or else the mean confidence. Its box lies
    around the keypoints whose confidence is at least 0.3, or around the most confident if there is none.
    """

    coding: str
    keypoints: int
    scale: tuple[float, float]
    shift: tuple[float, float] = (0.0, 0.0)
    refinement: str = "none"
    cell: float = 1.0  # for `mean`: the side of a cell of `heatmaps`, in the unit of `x` and `y`
    x: Part | None = None
    y: Part | None = None
    confidence: Part | None = None
    heatmaps: Part | None = None
    presence: Part | None = None  # one value for the whole pose

    @property
    def parts(self) -> dict[str, Part]:
        """The parts that it has, by name."""
        return {name: getattr(self, name) for name in PARTS if getattr(self, name)}

    def to_json(self) -> dict[str, Any]:
        return {
            "coding": self.coding,
            "keypoints": self.keypoints,
            "scale": list(self.scale),
            "shift": list(self.shift),
            "refinement": self.refinement,
            "cell": self.cell,
            **{name: part._asdict() for name, part in self.parts.items()},
        }

    @classmethod
    def from_json(cls, written: Mapping[str, Any]) -> PoseHead:
        return cls(
            coding=written["coding"],
            keypoints=written["keypoints"],
            scale=tuple(written["scale"]),
            shift=tuple(written["shift"]),
            refinement=written["refinement"],
            cell=written["cell"],
            **{name: Part(**written[name]) for name in PARTS if name in written},
        )
