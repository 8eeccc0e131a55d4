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
    """A labelled object, in the image's pixels."""

    left: float
    top: float
    width: float
    height: float
    label: int = 0
    crowd: bool = False  # neither finding nor missing it counts
    shape: Shape | None = None

    @classmethod
    def around(cls, coordinates: Sequence[float]) -> Self:
        """Gives the box around points that come as x, y, x, y and so on. Three or more are kept as its polygon."""
        across = coordinates[::2]
        down = coordinates[1::2]
        shape = Shape(polygons=[list(coordinates)]) if len(across) > 2 else None
        left = min(across)
        top = min(down)
        return cls(left=left, top=top, width=max(across) - left, height=max(down) - top, shape=shape)

    @property
    def outline(self) -> list[float]:
        """The points of its polygons, or else its corners."""
        right = self.left + self.width
        bottom = self.top + self.height
        points = [value for polygon in (self.shape or {}).get("polygons", ()) for value in polygon]
        return points or [self.left, self.top, right, self.top, right, bottom, self.left, bottom]

    def turned(self, degrees: float) -> Self:
        """Gives the upright box around this one, once it is turned about its centre."""
        if not degrees:
            return self
        centre = complex(self.left + self.width / 2, self.top + self.height / 2)
        turn = cmath.rect(1, math.radians(degrees))
        corners = self._replace(shape=None).outline
        coordinates = []
        for x, y in zip(corners[::2], corners[1::2], strict=True):
            point = centre + (complex(x, y) - centre) * turn
            coordinates += [point.real, point.imag]
        return self.around(coordinates)._replace(label=self.label, crowd=self.crowd)
