"""Checks and reads a dataset's images, and names any that is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from toolchain.board.image_files import is_deep_colour, open_image, upright_rgb
from toolchain.errors import BuildError

MAX_PIXELS = 250_000_000
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations

Image.MAX_IMAGE_PIXELS = None  # we have our own limit and message


class Checked(NamedTuple):
    width: int  # when upright
    height: int
    peak: int | None  # the largest value, if it has 16 bits. In colour, rounded up to a whole high byte


def check(path: Path, title: str, *, may_be_float: bool = False) -> Checked:
    """Proves that the whole file decodes."""
    with opened(path, title, may_be_float=may_be_float) as image:
        width, height = image.size
        has_deep_colour = is_deep_colour(image)
        sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        image.draft(None, (1, 1))  # a JPEG is then read in full, but rebuilt at an eighth of its size
        image.load()
        peak = None
        if image.mode.startswith("I"):
            peak = cast("int", image.convert("I").getextrema()[1])
        elif has_deep_colour:
            high_byte = max(cast("int", band.getextrema()[1]) for band in image.convert("RGB").split())
            peak = high_byte << 8 | 0xFF
    if sideways:
        return Checked(width=height, height=width, peak=peak)
    return Checked(width=width, height=height, peak=peak)


def decode(path: Path, title: str, bits: int = 16) -> Image.Image:
    """Returns upright 8-bit RGB, from so many `bits` of a 16-bit file. Transparency is dropped, as in OpenCV."""
    with opened(path, title) as image:
        return upright_rgb(image, path, bits)


@contextmanager
def opened(path: Path, title: str, *, may_be_float: bool = False) -> Iterator[ImageFile]:
    """Opens an image, and turns any failure to read it, also within the block, into an error that names it."""
    try:
        with open_image(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BuildError(
                    f"{title} is {image.width} x {image.height}, over the limit of {MAX_PIXELS // 10**6} megapixels.",
                    "Scale it down, or cut it into tiles.",
                )
            if image.mode == "F" and not may_be_float:
                raise BuildError(f"{title} holds floats of unknown range.", "Save it as 8 or 16 bits, or as .npy.")
            yield image
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        reason = "its format is not recognised" if isinstance(error, UnidentifiedImageError) else error
        raise BuildError(
            f"{title} is not a readable image: {reason}.", "Remove it, or replace it with a JPEG or PNG file."
        ) from None


def title_of(name: str, path: Path) -> str:
    """Returns how messages call a file: by the user's own path, or by its name if it is in the store."""
    return str(path) if name.endswith(path.name) else name
