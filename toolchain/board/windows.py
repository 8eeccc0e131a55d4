"""Cuts a line of text that is too long for a model's input into overlapping windows."""

from __future__ import annotations

import math

from toolchain.board.placement import Framing

GRID = 8  # pixels in a step of most recognisers. Windows start on it, so that they read a symbol at the same step
MOST_WINDOWS = 500
# How far a line is squeezed into one run before it is cut. A model that stretches has learnt from squeezed words.
SQUEEZE = {"line": 1.1, "stretch": 2.0}


def longest_line(input_width: int, resize: str) -> float:
    """Gives the length, at the input's height, up to which a line is read in one run."""
    return input_width * SQUEEZE.get(resize, 1)


def window_starts(width: int, height: int, picture: Framing) -> list[int]:
    """Gives the left edge of each window, in a line that is resized to the input's height. The last ends with the line.

    A line that fits the input has one.
    """
    length = picture.height * width / height
    if not picture.overlap or length <= longest_line(picture.width, picture.resize):
        return [0]
    cells = math.ceil((length - picture.width) / GRID)
    longest_move = max(1, (picture.width - picture.overlap) // GRID)
    moves = math.ceil(cells / longest_move)
    if moves >= MOST_WINDOWS:
        raise ValueError(
            f"a line of {width} x {height} pixels needs {moves + 1:,} windows, and the limit is {MOST_WINDOWS}"
        )
    return [GRID * (cells * move // moves) for move in range(moves + 1)]
