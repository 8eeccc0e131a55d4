"""Reads a target, and brings it to the place, the size and the channels of a model's output."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from toolchain.board.arrays import Array
from toolchain.board.image_files import is_deep_colour
from toolchain.data.workers.images import opened
from toolchain.errors import BuildError
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import DEPTH, MATTE, luma, resized, size_of, with_channels
from toolchain.records.dataset import Sample

Size = tuple[int, int]

ROUNDED_AWAY = 3  # pixels, as from an input that was shrunk to a quarter and enlarged again


def read_target(path: Path, title: str, *, meaning: str | None, bits: int | None) -> Array:
    """Gives height x width x 1 or 3 floats: levels from 0 to 255, or for depth the file's own values."""
    values = _array(path, title) if title.lower().endswith(".npy") else _image(path, title)
    if values.shape[2] in (2, 4):
        alpha = values[..., -1:]
        is_cut_out = meaning == MATTE and alpha.min() < alpha.max()
        values = alpha if is_cut_out else values[..., :-1]
    if meaning == DEPTH:
        values = np.nan_to_num(values, posinf=0, neginf=0)  # as some datasets mark a pixel without a depth
        if np.ptp(values, axis=2).any():
            raise BuildError(f"{title} is in colour, so it holds no depths.", "Save them as a 16-bit PNG or as .npy.")
        return values[..., :1].astype(np.float32)
    return values.astype(np.float32) * np.float32(WHITE / _white(values, meaning=meaning, bits=bits))


def for_tiles(target: Array, title: str, *, sample: Sample, judged: tuple[int, int, int, int], factor: int) -> Array:
    """Cuts out what the judged part of an image becomes. It may lack the last pixels, which shrinking rounded up."""
    assert sample.size
    width, height = sample.size
    misfit = max(abs(target.shape[1] - factor * width), abs(target.shape[0] - factor * height))
    if misfit > max(factor - 1, ROUNDED_AWAY):
        wanted = "of their own size" if factor == 1 else f"{factor} times as wide"
        raise BuildError(
            f"{title} is {target.shape[1]} x {target.shape[0]}, but the model makes {factor * width} x "
            f"{factor * height} of {sample.name}.",
            f"Set `source` to images whose targets are {wanted}. "
            "A model that sharpens an image after it was enlarged needs the enlarged images.",
        )
    left, top, right, bottom = (factor * each for each in judged)
    return target[top:bottom, left:right]


def for_whole(target: Array, size: Size, *, meaning: str | None) -> Array:
    """Resizes the target of a model that saw the whole image. Depths are picked, since 0 marks an unknown one."""
    if meaning == DEPTH and size != size_of(target):
        return with_channels(cv2.resize(target, size, interpolation=cv2.INTER_NEAREST_EXACT))
    return resized(target, size, "bilinear")


def in_channels(levels: Array, channels: int) -> Array:
    """Gives a picture in gray, or in so many channels."""
    return luma(levels) if channels == 1 else np.broadcast_to(levels, (*levels.shape[:2], channels))


def _white(values: Array, *, meaning: str | None, bits: int | None) -> float:
    """Gives the value that stands for white in a target."""
    peak = float(values.max())
    if peak <= 1 and (meaning == MATTE or values.dtype.kind == "b"):
        return 1
    if values.dtype.kind == "f":
        return 1 if peak < 2 else WHITE
    if values.dtype == np.uint8 or (values.dtype != np.uint16 and peak <= WHITE):
        return WHITE
    used_bits = bits if bits and meaning != MATTE else 16
    return float(2**used_bits - 1)


def _image(path: Path, title: str) -> Array:
    with opened(path, title, may_be_float=True) as image:
        if is_deep_colour(image):  # of which Pillow keeps only the high bytes
            values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            if values is None:
                raise ValueError("OpenCV cannot read its 16 bits")
            has_alpha = values.shape[2] == 4
            return cv2.cvtColor(values, cv2.COLOR_BGRA2RGBA if has_alpha else cv2.COLOR_BGR2RGB)
        upright = ImageOps.exif_transpose(image)
        if not upright.mode.startswith(("I", "F", "L")):
            upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
        return with_channels(np.asarray(upright))


def _array(path: Path, title: str) -> Array:
    cure = "Save one array of numbers, as high and wide as the picture."
    try:
        values = np.load(path, allow_pickle=False).squeeze()
    except (OSError, ValueError, EOFError) as error:
        raise BuildError(f"{title} is not a readable array: {error}.", cure) from None
    if values.ndim == 3 and values.shape[0] <= 4 < values.shape[2]:
        values = values.transpose(1, 2, 0)
    if values.ndim not in (2, 3) or with_channels(values).shape[2] > 4 or values.dtype.kind not in "buif":
        raise BuildError(f"{title} has shape {list(values.shape)} of {values.dtype}, so it is no picture.", cure)
    return with_channels(values)
