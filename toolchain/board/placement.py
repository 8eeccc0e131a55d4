"""Where a resized image lies in the model's input. Pixels, boxes and masks all follow this."""

from __future__ import annotations

import math
from typing import NamedTuple

from toolchain.board.hints import Protocol


class Framing(Protocol):
    """How an image becomes a model's pixels: a contract's picture, or an input's `image` in a manifest."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def color(self) -> str: ...
    @property
    def resize(self) -> str: ...
    @property
    def crop_fraction(self) -> float: ...
    @property
    def interpolation(self) -> str: ...
    @property
    def antialias(self) -> bool: ...
    @property
    def anchor(self) -> str: ...
    @property
    def pad(self) -> int: ...
    @property
    def overlap(self) -> int | None: ...


class _NoPicture(NamedTuple):
    width: int = 0
    height: int = 0
    color: str = "rgb"
    resize: str = "stretch"
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    antialias: bool = False
    anchor: str = "center"
    pad: int = 0
    overlap: int | None = None


NO_PICTURE: Framing = _NoPicture()  # of a model that takes none. Its decoder is given a width and a height of 0


class Placement(NamedTuple):
    """The size of a resized image, and where its top left corner lies in the input."""

    width: int
    height: int
    left: int  # negative where the image is cropped
    top: int

    def overlap(self, picture: Framing) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Returns the rows and columns that the image shares with the input: the input's, and then the image's."""
        top = max(self.top, 0)
        left = max(self.left, 0)
        bottom = min(self.top + self.height, picture.height)
        right = min(self.left + self.width, picture.width)
        in_input = (slice(top, bottom), slice(left, right))
        in_image = (slice(top - self.top, bottom - self.top), slice(left - self.left, right - self.left))
        return in_input, in_image


def place(width: int, height: int, picture: Framing) -> Placement:
    """Returns where an image of this size lies in the input, once it is resized."""
    if picture.resize == "stretch":
        return Placement(width=picture.width, height=picture.height, left=0, top=0)
    if picture.resize == "line":  # as PaddleOCR fits a line of text
        length = math.ceil(picture.height * width / height)
        return Placement(width=min(picture.width, length), height=picture.height, left=0, top=0)
    if picture.resize == "crop":
        return _cropped(width, height, picture)
    return _fitted(width, height, picture)


def _cropped(width: int, height: int, picture: Framing) -> Placement:
    """Covers the input, and rounds as torchvision and timm do."""
    covered_width = _rounded_down(picture.width / picture.crop_fraction)
    covered_height = _rounded_down(picture.height / picture.crop_fraction)
    ratio = max(covered_width / width, covered_height / height)
    new_width = max(1, _rounded_down(width * ratio))
    new_height = max(1, _rounded_down(height * ratio))
    left = round((picture.width - new_width) / 2)
    top = round((picture.height - new_height) / 2)
    return Placement(width=new_width, height=new_height, left=left, top=top)


def _fitted(width: int, height: int, picture: Framing) -> Placement:
    """Fits the whole image into the input. Ultralytics centres it and rounds its sides, and YOLOX does neither."""
    ratio = min(picture.width / width, picture.height / height)
    if picture.resize == "letterbox" and picture.anchor != "top-left":
        new_width = max(1, round(width * ratio))
        new_height = max(1, round(height * ratio))
    else:
        new_width = max(1, _rounded_down(width * ratio))
        new_height = max(1, _rounded_down(height * ratio))
    if picture.anchor == "top-left":
        return Placement(width=new_width, height=new_height, left=0, top=0)
    left = (picture.width - new_width) // 2
    top = (picture.height - new_height) // 2
    return Placement(width=new_width, height=new_height, left=left, top=top)


def _rounded_down(length: float) -> int:
    """Rounds down, but not a whole number that a division has left a little short."""
    return int(length + 1e-6)
