"""Turns the values of a 16-bit image into pixels from 0 to 255."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a dataset's images are checked without numpy
    from toolchain.board.arrays import Array


def scale_for(bits: int, peak: int) -> float:
    """Returns the factor for an image of so many `bits`, whose largest value is `peak`."""
    if peak.bit_length() > bits:
        raise ValueError(f"it uses {peak.bit_length()} bits, but the model's images have {bits}")
    return 255 / ((1 << bits) - 1)


def as_pixels(values: Array, bits: int) -> Array:
    """Converts values of so many `bits` to bytes."""
    pixels: Array = (values * scale_for(bits, peak=int(values.max())) + 0.5).astype("uint8")
    return pixels


def deep_pixels(path: Path, bits: int) -> Array:
    """Reads a 16-bit file as RGB, through OpenCV."""
    import cv2

    values = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if values is None:
        raise ValueError("OpenCV cannot read its 16 bits")
    return as_pixels(values[..., ::-1], bits)
