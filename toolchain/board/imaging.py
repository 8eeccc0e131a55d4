"""Pillow and OpenCV behind the same functions.

They resize differently, so a model needs the one that it was judged with.
An image that is read or written is height x width x 3, uint8, RGB.
"""

from __future__ import annotations

import math
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.depth import deep_pixels
from toolchain.board.frames import Frame
from toolchain.board.hints import Protocol
from toolchain.board.placement import Framing

JPEG = b"\xff\xd8\xff"
PNG = b"\x89PNG"
BMP = b"BM"
DEEP_PNG_AT = 24  # the byte that has a PNG's bits. The next has its kind of colour, which is 0 for gray
# What OpenCV reads otherwise than Pillow: a turn that is stated in XMP or in a PNG, and a JPEG in CMYK.
UNLIKE_PILLOW = re.compile(rb'tiff:Orientation(="|>)[2-8]|\x00\x00..eXIf|Raw profile type exif', re.DOTALL)
CMYK_FRAME = re.compile(rb"\xff[\xc0-\xc2]\x00\x14\x08")

OLDEST_PILLOW = 8  # that reads files as the gate does. Debian 10 has 5, and Ubuntu 20.04 has 7
BAND = 64  # rows that Pillow is handed at a time
OPENCV_KERNELS = {"bilinear": "LINEAR", "bicubic": "CUBIC", "lanczos": "LANCZOS4", "nearest": "NEAREST"}


class ImageLibrary(Protocol):
    """What is needed of an image library."""

    def read(self, path: Path, bits: int = 16) -> Array:
        """Decodes a file as the gate did, from so many `bits` if it has 16."""

    def write(self, path: Path, image: Array) -> None:
        """Writes an image in the format that the file's name ends in."""

    def resized(self, pixels: Array, size: tuple[int, int], interpolation: str, columns: slice) -> Array:
        """Resizes a frame's pixels to this width and height, and gives these columns."""

    def copy_in_order(self, frame: Frame, order: str, into: Array) -> None:
        """Copies a frame into an array of its size that has three channels, in RGB or BGR."""

    def lettering(self, text: str, height: int) -> Array:
        """Returns the ink of a line of text, from 0 to 255."""


class Pillow:
    def read(self, path: Path, bits: int = 16) -> Array:
        from toolchain.board.image_files import open_image, upright_rgb

        if not _has_recent_pillow():
            raise OSError(f"reading a file needs Pillow {OLDEST_PILLOW} or newer: pip install --upgrade pillow")
        with open_image(path) as image:
            return np.asarray(upright_rgb(image, path, bits))

    def write(self, path: Path, image: Array) -> None:
        from PIL import Image

        Image.fromarray(image).save(path)

    def resized(self, pixels: Array, size: tuple[int, int], interpolation: str, columns: slice) -> Array:
        """Changes the width of a few rows at a time, since Pillow copies what it is given, and then the height.

        That also fixes the order of the two passes, which Pillow's versions choose differently for a tall image.
        """
        from PIL import Image

        kernel = getattr(Image, interpolation.upper())
        height, width, channels = pixels.shape
        mode = {1: "L", 3: "RGB", 4: "RGBX"}[channels]
        new_width, new_height = size
        if interpolation == "nearest":  # Pillow's nearest pixel depends on where it starts to count
            first = 0
            last = new_width
        else:
            first, last = _on_whole_pixels(columns, width, new_width)
        left = first * width // new_width
        right = last * width // new_width

        narrow = Image.new(mode, (last - first, height))
        for top in range(0, height, BAND):
            rows = np.ascontiguousarray(pixels[top : top + BAND])
            band = Image.frombuffer(mode, (width, len(rows)), rows, "raw", mode, 0, 1)
            band = band.resize((narrow.width, band.height), kernel, box=(left, 0, right, band.height))
            narrow.paste(band, (0, top))
        kept = narrow.crop((columns.start - first, 0, columns.stop - first, height))
        result = kept.resize((kept.width, new_height), kernel)
        return np.asarray(result).reshape(new_height, kept.width, channels)

    def copy_in_order(self, frame: Frame, order: str, into: Array) -> None:
        for at, colour in enumerate(order):
            channel = 0 if frame.order == "gray" else frame.order.index(colour)
            into[..., at] = frame.pixels[..., channel]

    def lettering(self, text: str, height: int) -> Array:
        from PIL import Image, ImageDraw, ImageFont

        try:
            font = ImageFont.load_default(0.8 * height)
        except TypeError:  # before Pillow 10.1 it has one size, and only Latin-1
            font = ImageFont.load_default()
            text = text.encode("latin-1", "replace").decode("latin-1")
        sheet = Image.new("L", (height * (len(text) + 1), height))
        ImageDraw.Draw(sheet).text((2, 0), text, fill=255, font=font)
        inked = sheet.getbbox()
        right = inked[2] if inked else 0
        return np.asarray(sheet)[:, : right + 2]


class OpenCv:
    def read(self, path: Path, bits: int = 16) -> Array:
        """Reads with Pillow, as the gate did. Without it, takes only files of which OpenCV gives the same pixels."""
        if _has_recent_pillow():
            return Pillow().read(path, bits)
        import cv2

        data = path.read_bytes()
        is_deep = data.startswith(PNG) and data[DEEP_PNG_AT:].startswith(b"\x10")
        is_cmyk = data.startswith(JPEG) and CMYK_FRAME.search(data)
        if not data.startswith((JPEG, PNG, BMP)) or is_cmyk or UNLIKE_PILLOW.search(data):
            cure = f"If it is an image, install pillow {OLDEST_PILLOW} or newer"
            raise OSError(f"OpenCV cannot decode it as the gate did. {cure}")
        is_deep_gray = is_deep and data[DEEP_PNG_AT:].startswith(b"\x10\x00")
        if is_deep_gray or (is_deep and bits < 16):
            return deep_pixels(path, bits)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise OSError("OpenCV cannot decode it")
        return np.ascontiguousarray(image[..., ::-1])

    def write(self, path: Path, image: Array) -> None:
        import cv2

        if not cv2.haveImageWriter(path.name):
            raise ValueError(f"unknown file extension: {path.suffix}")
        _, encoded = cv2.imencode(path.suffix, image[..., ::-1])
        path.write_bytes(encoded.tobytes())

    def resized(self, pixels: Array, size: tuple[int, int], interpolation: str, columns: slice) -> Array:
        import cv2

        for axis in (0, 1):
            if pixels.strides[axis] < 0:  # OpenCV would copy a mirrored view itself, many times more slowly
                pixels = cv2.flip(np.flip(pixels, axis), axis)
        kernel = getattr(cv2, f"INTER_{OPENCV_KERNELS[interpolation]}")
        return cv2.resize(pixels, size, interpolation=kernel).reshape(size[1], size[0], -1)[:, columns]

    def copy_in_order(self, frame: Frame, order: str, into: Array) -> None:
        import cv2

        given = frame.order + "a" if frame.pixels.shape[2] == 4 else frame.order
        if given == order:
            into[:] = frame.pixels
        else:
            cv2.cvtColor(frame.pixels, getattr(cv2, f"COLOR_{given}2{order}".upper()), dst=into)

    def lettering(self, text: str, height: int) -> Array:
        import cv2

        font = cv2.FONT_HERSHEY_SIMPLEX
        scale = height / 36
        (width, _), _ = cv2.getTextSize(text, font, scale, thickness=1)
        sheet = np.zeros((height, width + 4), np.uint8)
        start = (2, 3 * height // 4)
        return cv2.putText(sheet, text, start, font, scale, color=(255,), thickness=1, lineType=cv2.LINE_AA)


def library_for(picture: Framing) -> ImageLibrary:
    """Returns the library that resizes as the model's gate did."""
    return Pillow() if picture.antialias else OpenCv()


def installed_library() -> ImageLibrary:
    """Returns a library with which to draw for a model that takes no image, and so needs neither."""
    return OpenCv() if find_spec("cv2") and not find_spec("PIL") else Pillow()


def _has_recent_pillow() -> bool:
    if not find_spec("PIL"):
        return False
    import PIL

    return int(PIL.__version__.partition(".")[0]) >= OLDEST_PILLOW


def _on_whole_pixels(columns: slice, width: int, new_width: int) -> tuple[int, int]:
    """Widens some columns of a resized image until both their ends lie between two pixels of the original.

    Resizing only such a part gives the same values as resizing the whole.
    """
    period = new_width // math.gcd(width, new_width)
    return columns.start // period * period, math.ceil(columns.stop / period) * period
