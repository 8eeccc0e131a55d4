"""What every form of object labels is read into."""

import cmath
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypedDict


class Shape(TypedDict, total=False):
    """What a label has beside its box, in the image's pixels."""

    polygons: list[list[float]]  # each x, y, x, y and so on
    runs: Mapping[str, Any]  # a mask in COCO's run lengths
    keypoints: list[float]  # each x, y and whether it is labelled
    area: float
    text: str  # of a line
    keeps_overlap: bool  # with smaller objects' masks


class Box(NamedTuple):
    """In the image's pixels."""

    left: float
    top: float
    width: float
    height: float
    label: int = 0
    crowd: bool = False  # neither finding nor missing it counts
    shape: Shape | None = None

    @classmethod
    def around(cls, coordinates: Sequence[float]) -> Self:
        """From x, y, x, y and so on."""
        across = coordinates[::2]
        down = coordinates[1::2]
        shape = Shape(polygons=[list(coordinates)]) if len(across) > 2 else None
        return cls(min(across), min(down), max(across) - min(across), max(down) - min(down), shape=shape)

    @property
    def outline(self) -> list[float]:
        """The points of its polygons, or else its corners."""
        right = self.left + self.width
        bottom = self.top + self.height
        points = [value for polygon in (self.shape or {}).get("polygons", ()) for value in polygon]
        return points or [self.left, self.top, right, self.top, right, bottom, self.left, bottom]

    def turned(self, degrees: float) -> Self:
        """The upright box around this one, once it is turned about its centre."""
        if not degrees:
            return self
        centre = complex(self.left + self.width / 2, self.top + self.height / 2)
        turn = cmath.rect(1, math.radians(degrees))
        corners = self._replace(shape=None).outline
        points = (centre + (complex(x, y) - centre) * turn for x, y in zip(corners[::2], corners[1::2], strict=True))
        around = self.around([value for point in points for value in (point.real, point.imag)])
        return around._replace(label=self.label, crowd=self.crowd)
