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


class Placement(NamedTuple):
    width: int
    height: int
    left: int  # negative where the image is cropped
    top: int

    def overlap(self, picture: Framing) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The rows and columns that the two share: in the input, and in the resized image."""
        top = max(self.top, 0)
        left = max(self.left, 0)
        bottom = min(self.top + self.height, picture.height)
        right = min(self.left + self.width, picture.width)
        in_image = slice(top - self.top, bottom - self.top), slice(left - self.left, right - self.left)
        return (slice(top, bottom), slice(left, right)), in_image


def place(width: int, height: int, picture: Framing) -> Placement:
    if picture.resize == "stretch":
        return Placement(picture.width, picture.height, 0, 0)
    if picture.resize == "line":  # as PaddleOCR fits a line of text
        return Placement(min(picture.width, math.ceil(picture.height * width / height)), picture.height, 0, 0)
    if picture.resize == "crop":  # rounded as torchvision and timm round
        cover = [int(side / picture.crop_fraction + 1e-6) for side in (picture.width, picture.height)]
        ratio = max(cover[0] / width, cover[1] / height)
    else:
        ratio = min(picture.width / width, picture.height / height)
    is_centred = (
        picture.resize == "letterbox" and picture.anchor != "top-left"
    )  # Ultralytics rounds, and YOLOX does not
    new_width, new_height = (
        max(1, round(side * ratio) if is_centred else int(side * ratio + 1e-6)) for side in (width, height)
    )
    spare = picture.width - new_width, picture.height - new_height
    if picture.resize == "crop":
        return Placement(new_width, new_height, round(spare[0] / 2), round(spare[1] / 2))
    left, top = (0, 0) if picture.anchor == "top-left" else (spare[0] // 2, spare[1] // 2)
    return Placement(new_width, new_height, left, top)
