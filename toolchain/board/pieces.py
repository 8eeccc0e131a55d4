"""The pieces in which a picture reaches the network: one, unless its input is cut into windows or tiles.

The gate, calibration and a bundle all cut pictures here. A task's `join` makes one answer of the pieces' outputs.
"""

from __future__ import annotations

from toolchain.board.arrays import Array
from toolchain.board.frames import Frame
from toolchain.board.placement import Framing
from toolchain.board.preprocess import to_pixels


def cut(frame: Frame | Array, picture: Framing) -> list[Array]:
    """Gives the pixels of each run of the network: height x width x channels of uint8, in the model's colour order."""
    return [to_pixels(frame, picture)]
