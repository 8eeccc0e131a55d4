"""Takes an image as a camera or a library gives it, and leaves its pixels where they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.depth import as_pixels

# The channels that each `color` may have. A camera may give gray, or a fourth byte, where colour was asked for.
CHANNELS = {"rgb": (3, 4, 1), "bgr": (3, 4, 1), "rgba": (4,), "bgra": (4,), "gray": (1,)}
YUV_PLANES = ("nv12", "nv21", "i420", "yv12")
YUV_PAIRS = ("yuyv", "uyvy")
COLORS = (*CHANNELS, *YUV_PLANES, *YUV_PAIRS)


class Frame(NamedTuple):
    """An image's pixels, which may be a view of the caller's array."""

    pixels: Array  # height x width x 1, 3 or 4 bytes. A fourth is never read
    order: str  # "gray", "rgb" or "bgr"

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    def rgb(self) -> Array:
        """Gives the whole image as contiguous RGB. That may be a copy, so a video loop does without it."""
        if self.order == "gray":
            return self.pixels.repeat(3, axis=2)
        colours = self.pixels[..., :3]
        return np.ascontiguousarray(colours[..., ::-1] if self.order == "bgr" else colours)


def as_frame(image: Array, color: str = "rgb", bits: int | None = None) -> Frame:
    """Checks an array that holds an image in this `color`. With `bits`, it may be of uint16."""
    color = color.lower()
    if color not in COLORS:
        raise ValueError(f"`color` is one of {', '.join(COLORS)}, and not {color!r}")
    if image.dtype == np.uint16 and bits and image.size and color in CHANNELS:
        image = as_pixels(image[..., :3] if image.ndim == 3 else image, bits)
        color = color.rstrip("a")
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
        raise _refusal(image, color)
    if color not in CHANNELS:
        return Frame(_from_yuv(image, color), "rgb")

    pixels = image if image.ndim == 3 else image[..., None]
    if pixels.shape[2] not in CHANNELS[color]:
        raise _refusal(image, color)
    if pixels.shape[2] == 4 and pixels.strides[2] < 0 and color in ("rgb", "bgr"):
        raise ValueError(
            'reversing the four channels of a frame puts its fourth byte first. Give the frame itself, with color="bgr"'
        )
    if pixels.shape[2] == 1:
        return Frame(pixels, "gray")
    return _as_in_memory(pixels[..., :3], color.rstrip("a"))


def _as_in_memory(colours: Array, order: str) -> Frame:
    """Undoes views such as `frame[..., ::-1]` and `frame[..., :3]`, which an image library would have to copy."""
    if colours.strides[2] == -1:
        colours = colours[..., ::-1]
        order = order[::-1]
    if colours.strides[1:] == (4, 1):
        colours = _with_fourth_byte(colours)
    return Frame(colours, order)


def _with_fourth_byte(colours: Array) -> Array:
    """Widens a view of three bytes in every four to all four, if the array that it looks at has the last one."""
    whole = colours.base
    if not isinstance(whole, np.ndarray):
        return colours
    start = colours.ctypes.data - whole.ctypes.data
    try:
        return np.ndarray((*colours.shape[:2], 4), np.uint8, buffer=whole, offset=start, strides=colours.strides)
    except (ValueError, BufferError):  # numpy has checked the bounds
        return colours


def _from_yuv(image: Array, color: str) -> Array:
    """Converts the whole frame. Resizing its planes first would be quicker, but gives other pixels than the gate's."""
    import cv2

    height, width = image.shape[:2]
    has_planes = image.shape[2:] in ((), (1,)) and height % 3 == 0
    has_pairs = image.shape[2:] == (2,)
    has_its_layout = has_planes if color in YUV_PLANES else has_pairs
    if width % 2 or not has_its_layout:
        raise _refusal(image, color)
    return cv2.cvtColor(image, getattr(cv2, f"COLOR_YUV2RGB_{color.upper()}"))


def _refusal(image: Array, color: str) -> ValueError:
    if color in YUV_PLANES:
        shape = "1.5 times its height x an even width"
    elif color in YUV_PAIRS:
        shape = "height x an even width x 2"
    else:
        shape = f"height x width x {CHANNELS[color][0]}"
    return ValueError(f"an image in {color} is {shape} of uint8, and not {image.shape} of {image.dtype}")
