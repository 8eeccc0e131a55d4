"""Lines of text as answers, in the order in which they are read."""

from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.answers import outlines

SAME_ROW = 0.5  # of the thinner one's height: how far apart the middles of two lines in one row may be


def lines(found: Array, scene: Scene) -> list[Answer]:
    """Gives an answer for each line of text, in reading order."""
    answers = outlines(found, scene._replace(labels=["text"]))
    corners = np.reshape([each["corners"] for each in answers], (-1, 4, 2))
    return [answers[at] for at in reading_order(corners)]


def reading_order(corners: Array) -> list[int]:
    """Orders lines row by row from the top, and from the left within a row, on a page that may be askew.

    Each line has four corners, clockwise from its top left.
    """
    points = corners @ np.array([1, 1j])  # as complex numbers, which are easy to turn
    tops = points[:, 1] - points[:, 0]
    # Long lines tell the page's turn best, and weigh most in this sum.
    turn = np.angle((tops * np.abs(tops)).sum())
    upright = points * np.exp(-1j * turn)
    middles = upright.mean(1)
    heights = np.abs(points[:, 3] - points[:, 0])

    rows: list[list[int]] = []
    for at in np.argsort(middles.imag, kind="stable").tolist():
        first = rows[-1][0] if rows else None
        if first is not None and (middles[at] - middles[first]).imag < SAME_ROW * min(heights[at], heights[first]):
            rows[-1].append(at)
        else:
            rows.append([at])
    return [at for row in rows for at in sorted(row, key=lambda at: middles[at].real)]
