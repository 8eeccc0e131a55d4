"""The one reader of image files, for datasets and for bundles. It needs Pillow."""

from __future__ import annotations

import re
from pathlib import Path
from typing import cast

from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from toolchain.board.depth import deep_pixels, scale_for

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF")


def open_image(path: Path) -> ImageFile:
    """Opens a file in one of `FORMATS`, without decoding it yet."""
    Image.init()
    return Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])


def upright_rgb(image: ImageFile, path: Path, bits: int = 16) -> Image.Image:
    """Decodes an opened file to 8-bit RGB, from so many `bits` of a 16-bit file. Transparency is dropped."""
    if image.mode == "F":
        raise ValueError("it holds floats of unknown range")
    if bits < 16 and is_deep_colour(image):
        return Image.fromarray(deep_pixels(path, bits))
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # 16-bit gray, which Pillow would clip at 255
        values = upright.convert("I")
        scale = scale_for(bits, peak=cast("int", values.getextrema()[1]))
        upright = values.point(lambda value: value * scale + 0.5)
    return upright.convert("RGB")


def is_deep_colour(image: ImageFile) -> bool:
    """Tells whether a file has colours of 16 bits, of which Pillow keeps only the high bytes.

    It must be asked before the file is loaded, since Pillow forgets it then.
    """
    return not image.mode.startswith("I") and any(re.search(";16[BLN]", str(tile[3])) for tile in image.tile)
