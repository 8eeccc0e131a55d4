"""The one way from an image to a model's pixels."""

from __future__ import annotations

import numpy as np

from toolchain.board import tiles
from toolchain.board.arrays import Array
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import library_for
from toolchain.board.placement import Framing, place

LUMA = (19595, 38470, 7471)  # ITU-R 601, in 65,536ths
LONGEST = 16  # times the input's side. A resized image that is longer would take much memory, only to be cropped
KERNEL_MARGIN = 4  # pixels beyond a crop that resampling reads


def to_pixels(image: Frame | Array, picture: Framing) -> Array:
    """Makes a model's input of an image: a new array of height x width x channels, uint8, in the model's colours.

    A plain array is in RGB. Resizing comes first, so that nothing else touches all the pixels of a large frame.
    Of an image that would take several tiles, it gives the middle one.
    """
    frame = image if isinstance(image, Frame) else as_frame(image)
    if picture.resize == "tile":
        middle = frame._replace(pixels=tiles.middle(frame.pixels, picture.width, picture.height))
        return tiles.cut(in_model_colours(middle, picture), picture)[0]
    whole = without_far_ends(frame.pixels, picture)
    where = place(whole.shape[1], whole.shape[0], picture)
    in_input, (rows, columns) = where.overlap(picture)
    resized = library_for(picture).resized(whole, (where.width, where.height), picture.interpolation, columns)

    covered_rows, covered_columns = in_input
    canvas = np.empty((picture.height, picture.width, _channels_of(picture)), np.uint8)
    canvas[: covered_rows.start] = picture.pad
    canvas[covered_rows.stop :] = picture.pad
    canvas[:, : covered_columns.start] = picture.pad
    canvas[:, covered_columns.stop :] = picture.pad
    _copy_in_model_colours(Frame(resized[rows], frame.order), picture, into=canvas[in_input])
    return canvas


def in_model_colours(frame: Frame, picture: Framing) -> Array:
    """Gives a frame's pixels in a new array, with the channels that the model takes."""
    pixels = np.empty((frame.height, frame.width, _channels_of(picture)), np.uint8)
    _copy_in_model_colours(frame, picture, into=pixels)
    return pixels


def _channels_of(picture: Framing) -> int:
    return 1 if picture.color == "gray" else 3


def _copy_in_model_colours(frame: Frame, picture: Framing, into: Array) -> None:
    """Writes straight to where the pixels belong. The fresh memory of one more array can cost as much as resizing."""
    if frame.order == "gray" and picture.color == "gray":
        into[:] = frame.pixels
    elif picture.color == "gray":
        weights = np.array(LUMA if frame.order == "rgb" else LUMA[::-1], np.float32) / 0x10000
        into[..., 0] = frame.pixels[..., :3].astype(np.float32) @ weights + 0.5  # exact: no sum needs over 24 bits
    else:
        library_for(picture).copy_in_order(frame, picture.color, into)


def without_far_ends(image: Array, picture: Framing) -> Array:
    """Cuts a very thin image down to the middle that a centre crop keeps. Any other image stays whole."""
    height, width = image.shape[:2]
    where = place(width, height, picture)

    def kept(side: int, resized: int, wanted: int) -> slice:
        if resized <= LONGEST * wanted:
            return slice(None)
        # Twice the input's side and its `crop_fraction`, so that the other side still decides the scale.
        needed = 2 * wanted / picture.crop_fraction * side / resized
        spare = max(0, int((side - needed) / 2) - KERNEL_MARGIN)
        return slice(spare, side - spare)

    rows = kept(height, resized=where.height, wanted=picture.height)
    columns = kept(width, resized=where.width, wanted=picture.width)
    return image[rows, columns]
