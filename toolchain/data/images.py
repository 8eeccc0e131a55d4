"""The one image decoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from toolchain.errors import BuildError

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF")
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations

Image.MAX_IMAGE_PIXELS = None  # we have our own limit and message


def checked_size(path: Path, title: str) -> tuple[int, int]:
    """Width and height when upright, after proving that the whole file decodes."""
    with opened(path, title) as image:
        width, height = image.size
        sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        image.draft(None, (1, 1))  # a JPEG is then read in full, but rebuilt at an eighth of its size
        image.load()
    return (height, width) if sideways else (width, height)


def decode(path: Path, title: str) -> Image.Image:
    """Upright 8-bit RGB. Transparency is dropped, as OpenCV and torchvision drop it."""
    with opened(path, title) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # 16-bit gray, which Pillow would clip at 255
            upright = upright.convert("I").point(lambda value: value * (1 / 257) + 0.5)
        return upright.convert("RGB")


@contextmanager
def opened(path: Path, title: str) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BuildError(
                    f"{title} is {image.width} x {image.height}, over the limit of {MAX_PIXELS // 10**6} megapixels.",
                    "Scale it down, or cut it into tiles.",
                )
            if image.mode == "F":
                raise BuildError(f"{title} holds floats of unknown range.", "Save it as 8 or 16 bits, or as .npy.")
            yield image
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        reason = "its format is not recognised" if isinstance(error, UnidentifiedImageError) else error
        raise BuildError(
            f"{title} is not a readable image: {reason}.", "Remove it, or replace it with a JPEG or PNG file."
        ) from None


def title_of(name: str, path: Path) -> str:
    """The user's own path where there is one. A stored file has only its name."""
    return str(path) if name.endswith(path.name) else name
