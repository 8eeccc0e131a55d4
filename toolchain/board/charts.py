"""Draws a recording's scores over time, with a lane for each class or value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from toolchain.board.answers import Span
from toolchain.board.arrays import Array
from toolchain.board.imaging import ImageLibrary
from toolchain.board.timeline import clock, curves_of

WIDTH = 960  # pixels, of the plot
MARGIN = 56  # on either side of it
LANE = 90  # the height of one curve
TEXT = 18  # the height of a line of text
MOST_TICKS = 10
TICK_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
PAPER = 255
GRID = (222, 222, 222)
INK = (40, 40, 40)
COLOURS = ((31, 119, 180), (230, 100, 20))  # of the first model, and of one that is compared with it
FILL = (208, 227, 242)  # under the first model's curve


def chart_of(recordings: Mapping[str, Sequence[Span]], library: ImageLibrary) -> Array:
    """Returns a chart in RGB of what one or two models, by their titles, make of the same recording."""
    curves = {title: curves_of(spans) for title, spans in recordings.items()}
    names = list(next(iter(curves.values())))
    spans = next(iter(recordings.values()))
    if not names:
        if any(each["answers"] for each in spans):
            raise ValueError("its answers are no scores, so there is nothing to draw over time. --json gives them")
        raise ValueError("the model finds nothing in it, so there is nothing to draw. Try a lower --min-score")

    sheet = _Sheet(spans, lanes=len(names), library=library)
    for lane, name in enumerate(names):
        sheet.draw_lane(lane, name, [each.get(name) for each in curves.values()])
    sheet.write_legend(list(recordings))
    return sheet.pixels


class _Sheet:
    """A chart that is being drawn. It starts with its axis of time."""

    def __init__(self, spans: Sequence[Span], *, lanes: int, library: ImageLibrary) -> None:
        self._library = library
        self._duration = spans[-1]["end"]
        height = lanes * (TEXT + LANE + TEXT // 2) + TEXT
        self.pixels = np.full((height, WIDTH + 2 * MARGIN, 3), PAPER, np.uint8)
        # Each column shows the windows from its own first one to the next column's, so no short peak is lost.
        starts = np.array([each["start"] for each in spans])
        edges = np.arange(WIDTH + 1) * self._duration / WIDTH
        self._first_windows = np.searchsorted(starts, edges, side="right") - 1

        step = next((each for each in TICK_SECONDS if self._duration / each <= MOST_TICKS), TICK_SECONDS[-1])
        self._ticks = []
        for seconds in np.arange(0, self._duration, step):
            column = MARGIN + int(seconds / self._duration * WIDTH)
            self._ticks.append(column)
            time = clock(seconds)
            self._write(time[:-3] if step >= 1 else time[:-1], left=column - TEXT // 2, top=height - TEXT)

    def draw_lane(self, lane: int, name: str, curves: Sequence[Array | None]) -> None:
        """Draws each model's curve for one name. A model that never gave it has None."""
        top = lane * (TEXT + LANE + TEXT // 2) + TEXT
        drawn = [each for each in curves if each is not None]
        low = min(0.0, *(each.min() for each in drawn))
        high = max(1.0, *(each.max() for each in drawn))
        self._write(name[:80], left=MARGIN, top=top - TEXT)
        self._write(f"{high:.3g}", left=4, top=top - TEXT // 3)
        self._write(f"{low:.3g}", left=4, top=top + LANE - 2 * TEXT // 3)
        self.pixels[top : top + LANE, self._ticks] = GRID
        plot = self.pixels[top : top + LANE, MARGIN : MARGIN + WIDTH]
        plot[[0, LANE // 2, -1]] = GRID

        rows = np.arange(LANE)[:, None]
        for model, curve in enumerate(curves):
            if curve is None:
                continue
            upper, lower = self._extent(np.rint((high - curve) / (high - low) * (LANE - 1)))
            if model == 0:
                plot[rows > lower] = FILL
            plot[(rows >= upper) & (rows <= lower)] = COLOURS[model]

    def write_legend(self, titles: Sequence[str]) -> None:
        right = MARGIN + WIDTH
        for title, colour in reversed(list(zip(titles, COLOURS))):
            if title:
                right -= self._library.lettering(title, TEXT).shape[1]
                self._write(title, left=right, top=0, colour=colour)
                right -= TEXT

    def _extent(self, rows: Array) -> tuple[Array, Array]:
        """Returns the highest and the lowest row that a curve has in each column, up to where the next one starts."""
        firsts = self._first_windows[:-1]
        following = rows[self._first_windows[1:]]
        upper = np.minimum(np.minimum.reduceat(rows, firsts), following)
        lower = np.maximum(np.maximum.reduceat(rows, firsts), following)
        return upper, lower

    def _write(self, text: str, *, left: int, top: int, colour: tuple[int, int, int] = INK) -> None:
        ink = self._library.lettering(text, TEXT)
        left = max(left, 0)
        patch = self.pixels[top : top + len(ink), left : left + ink.shape[1]]
        coverage = ink[: patch.shape[0], : patch.shape[1], None] / 255
        patch[:] = patch * (1 - coverage) + np.array(colour) * coverage
