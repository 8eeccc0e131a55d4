"""The pieces in which a picture reaches the network: one, unless its input is cut into windows or tiles.

The gate, calibration and a bundle all cut pictures here. A task's `join` makes one answer of the pieces' outputs.
"""

from __future__ import annotations

import numpy as np

from toolchain.board import tiles
from toolchain.board.arrays import Array
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import library_for
from toolchain.board.placement import Framing
from toolchain.board.preprocess import in_model_colours, to_pixels
from toolchain.board.windows import window_starts


def cut(image: Frame | Array, picture: Framing) -> list[Array]:
    """Gives the pixels of each run of the network, as `to_pixels` gives those of one. A plain array is in RGB."""
    frame = image if isinstance(image, Frame) else as_frame(image)
    if picture.resize == "tile":
        return tiles.cut(in_model_colours(frame, picture), picture)
    starts = window_starts(frame.width, frame.height, picture)
    if len(starts) == 1:
        return [to_pixels(frame, picture)]
    length = starts[-1] + picture.width
    library = library_for(picture)
    resized = library.resized(frame.pixels, (length, picture.height), picture.interpolation, slice(0, length))
    line = in_model_colours(Frame(resized, frame.order), picture)
    return [np.array(line[:, start : start + picture.width], order="C") for start in starts]
