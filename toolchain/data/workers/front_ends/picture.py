"""Feeds an input pictures, from image files or from arrays."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.fed_arrays import as_image, frames_in
from toolchain.board.frames import Frame, as_frame
from toolchain.board.pieces import cut
from toolchain.board.preprocess import to_pixels
from toolchain.data.requests import MakeSamples
from toolchain.data.tiling import Size, kept_part
from toolchain.data.workers.front_ends.array import array_for, in_its_shape
from toolchain.data.workers.front_ends.base import Asked, Given
from toolchain.data.workers.images import decode
from toolchain.data.workers.picture_settings import describe_picture, settle_picture
from toolchain.errors import BuildError
from toolchain.records.contract import Input, takes_recordings

PIXEL_SLACK = 8  # how far outside 0 to 255 resampling may have taken a pixel


def settle(asked: Asked) -> Input:
    return settle_picture(asked)


def describe(spec: Input) -> str:
    return describe_picture(spec)


def reader(inputs: Sequence[Input], request: MakeSamples) -> "PictureReader":
    (spec,) = inputs
    return PictureReader(spec, request)


class PictureReader:
    """Makes an input's pixels of a sample's file."""

    def __init__(self, spec: Input, request: MakeSamples) -> None:
        assert spec.picture
        self._spec = spec
        self._picture = spec.picture
        self._request = request
        self._decode = lru_cache(maxsize=1)(decode)  # the crops of one file follow each other

    def __call__(self, given: Given, /) -> list[Tensors]:
        if given.arrays is not None and takes_recordings(self._request.inputs):
            frames = frames_in(array_for(given, self._spec, self._request), is_gray=self._picture.color == "gray")
            values = [self._from_array(each, given.title) for each in frames]
        else:
            values = [self._picture_of(given)]
        return [{self._spec.name: self._pixels_of(each)} for each in values]

    def pieces(self, given: Given) -> tuple[Size, list[Array]]:
        """Returns a sample's width and height, and its windows or tiles. A ready-made array is one piece."""
        value = self._picture_of(given)
        if not isinstance(value, Frame):
            return (self._picture.width, self._picture.height), [value[0]]
        if largest := self._request.largest:
            left, top, right, bottom = kept_part(given.sample, whole=(value.width, value.height), largest=largest)
            value = value._replace(pixels=value.pixels[top:bottom, left:right])
        try:
            return (value.width, value.height), cut(value, self._picture)
        except ValueError as error:
            raise BuildError(f"{given.title}: {error}.", "Remove it from the dataset.") from None

    def _picture_of(self, given: Given) -> Frame | Array:
        """Returns a frame that is yet to be resized, or the ready-made pixels of the input."""
        if given.arrays is None:
            image = self._decode(given.path, given.title, given.file.bits or 16)
            if crop := given.sample.crop_of(given.file):
                image = image.crop(crop)
            return as_frame(np.asarray(image))
        return self._from_array(array_for(given, self._spec, self._request), given.title)

    def _from_array(self, value: Array, title: str) -> Frame | Array:
        if (pixels := as_image(value)) is not None:
            return as_frame(pixels)
        return _pixels_from_normalised(value, self._spec, title)

    def _pixels_of(self, value: Frame | Array) -> Array:
        return to_pixels(value, self._picture)[None] if isinstance(value, Frame) else value


def _pixels_from_normalised(value: Array, spec: Input, title: str) -> Array:
    """Undoes the normalisation of floats that are as the model receives them, since boards take pixels."""
    channels_last = in_its_shape(value, spec, title).transpose(0, 2, 3, 1)
    pixels = (channels_last * np.array(spec.std) + np.array(spec.mean)) / spec.scale
    is_squeezed = np.ptp(pixels) < 2 and np.abs(pixels - pixels.round()).max() > 0.05
    if pixels.min() < -PIXEL_SLACK or pixels.max() > 255 + PIXEL_SLACK or is_squeezed:
        raise BuildError(
            f"{title} holds values from {value.min():.3g} to {value.max():.3g}, which this model's `scale`, `mean` "
            "and `std` do not make from pixels.",
            "Save uint8 pixels, or floats exactly as the model receives them.",
        )
    rounded: Array = pixels.round().clip(0, 255).astype(np.uint8)
    return rounded
