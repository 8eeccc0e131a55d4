"""Finds what a transformers image processor does, by running it. Its keys mean other things in each class."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array
from toolchain.board.preprocess import to_pixels
from toolchain.records.contract import Picture
from toolchain.records.source import Preprocessing

RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # Pillow's numbers
PICTURE_SIZES = ((640, 320), (320, 640))  # a wide and a tall one, as width and height
SMALLEST_CROP = 2 / 3  # of the shorter side
# A match may differ, in gray levels on average, by rounding and by a crop that lies one pixel away.
ROUNDING = 1.0
SHIFT = 250.0  # divided by the input's side, as a pixel is then a smaller part of the picture

Process = Callable[[Array], Array]  # from height x width x channels in uint8, to channels x height x width


@dataclass(frozen=True)
class Described:
    """What a processor does. The preprocessing leaves out whatever could not be matched."""

    size: tuple[int, int] | None  # height and width, if the processor fixes them
    preprocessing: Preprocessing


def describe_processor(process: Process, config: Mapping[str, Any], channels: int) -> Described:
    """Runs a processor on test pictures, and finds the preprocessing of ours that gives the same values."""
    pictures = [_smooth_picture(size, channels) for size in PICTURE_SIZES]
    results = [process(each) for each in pictures]
    size = _fixed_size(results, config)
    values = _measure_values(process, config, channels)
    if values is None:
        return Described(size=size, preprocessing=Preprocessing())

    interpolation = RESAMPLING.get(config.get("resample", 2), "bilinear")
    pixels = [_as_pixels(each, values) for each in results]

    def error_of(framing: Preprocessing) -> float:
        pairs = zip(pictures, pixels, strict=True)
        return max(_difference(picture, seen, framing, interpolation) for picture, seen in pairs)

    side = min(results[0].shape[1:])
    best = min(_framings(side), key=error_of)
    if error_of(best) > ROUNDING + SHIFT / side:
        return Described(size=size, preprocessing=values)
    framing = replace(best, interpolation=interpolation, antialias=True)
    return Described(size=size, preprocessing=values | framing)


def _fixed_size(results: list[Array], config: Mapping[str, Any]) -> tuple[int, int] | None:
    wide, tall = results
    if wide.shape[1:] == tall.shape[1:]:
        return wide.shape[1], wide.shape[2]
    stated = config.get("size")  # A processor that keeps the aspect ratio takes this as a bound.
    if isinstance(stated, Mapping) and "height" in stated:
        return stated["height"], stated["width"]
    return None


def _measure_values(process: Process, config: Mapping[str, Any], channels: int) -> Preprocessing | None:
    """Measures how each channel is scaled and shifted, on pictures of one colour. Returns None if more is done."""

    def response(*colour: int) -> Array:
        result = process(np.full((256, 256, channels), colour[:channels], np.uint8))
        return np.asarray(result[:, result.shape[1] // 2, result.shape[2] // 2], np.float64)

    black = response(0, 0, 0)
    slope = (response(255, 255, 255) - black) / 255
    if not (slope > 0).all():
        return None
    colour = np.array([200, 90, 30][:channels])
    seen = (response(*colour) - black) / slope
    is_flipped = not np.allclose(seen, colour, atol=0.5)
    if is_flipped and not np.allclose(seen, colour[::-1], atol=0.5):
        return None

    scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0
    std = scale / slope
    return Preprocessing(
        color="bgr" if is_flipped else None,
        scale=scale,
        mean=_exactly(-black * std, config.get("image_mean")),
        std=_exactly(std, config.get("image_std")),
    )


def _exactly(measured: Array, stated: Any) -> tuple[float, ...]:
    """Returns the stated numbers if they are the measured ones, which float32 has blurred."""
    is_comparable = stated is not None and np.size(stated) in (1, measured.size)
    if is_comparable and np.allclose(measured, stated, rtol=1e-5, atol=1e-6):
        return tuple(map(float, np.broadcast_to(stated, measured.shape)))
    return tuple(float(f"{each:.6g}") + 0.0 for each in measured)


def _framings(side: int) -> Iterator[Preprocessing]:
    yield Preprocessing(resize="stretch")
    for resized in range(side, int(side / SMALLEST_CROP) + 1):
        yield Preprocessing(resize="crop", crop_fraction=side / resized)


def _smooth_picture(size: tuple[int, int], channels: int) -> Array:
    """Draws a picture in which any change of framing shows, and the choice of a filter hardly does."""
    width, height = size
    coarse = np.random.default_rng(0).integers(0, 256, (height // 80, width // 80, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))[..., :channels]


def _as_pixels(result: Array, values: Preprocessing) -> Array:
    pixels = (result.transpose(1, 2, 0) * np.array(values.std) + np.array(values.mean)) / np.array(values.scale)
    return np.asarray(pixels[..., ::-1] if values.color == "bgr" else pixels)


def _difference(picture: Array, seen: Array, framing: Preprocessing, interpolation: str) -> float:
    """Returns the mean difference between the processor's pixels and ours, in the first channel."""
    ours = Picture(
        width=seen.shape[1],
        height=seen.shape[0],
        color="gray",
        resize=framing.resize or "stretch",
        crop_fraction=framing.crop_fraction or 1.0,
        interpolation=interpolation,
        antialias=True,
        anchor="center",
        pad=0,
    )
    return float(np.abs(to_pixels(picture[..., [0, 0, 0]], ours) - seen[..., :1]).mean())
