"""Checks that boxes have the size of their objects. Boxes that are all twice too large still follow every warp."""

from collections.abc import Mapping

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.suppression import areas, overlaps
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.views import Views

MOST_COVERED = 8  # objects
FEWEST_COVERED = 3
SMALLEST = 20  # pixels along a box's side
WHOLE = 1.2  # times a box's sides: a window that shows all of its object
CORE = 0.65  # one that shows only the middle
FEWEST_WHOLE = 0.25  # the share of the objects that the first must show. Faint ones need their surroundings
MOST_BY_CORE = 0.7
SAME_BOX = 0.7  # intersection over union
SAME_SCORE = 0.7  # of the score that it had


def size_fault(reader: OutputReader, views: Views, best: Mapping[int, Array]) -> str | None:
    """Says what is wrong with the size of each image's `best` box, if anything.

    A window on the whole box must show its object, and one on only its middle must not.
    """
    large = [at for at, row in best.items() if areas(row[None])[0] >= SMALLEST**2]
    chosen = sorted(large, key=lambda at: -best[at][4])[:MOST_COVERED]
    if len(chosen) < FEWEST_COVERED or _gives_sizes_outright(reader):
        return None

    def share_found(window: float) -> float:
        return float(np.mean([_is_found(reader, views, at=at, row=best[at], window=window) for at in chosen]))

    if share_found(WHOLE) < FEWEST_WHOLE:
        return "its boxes are smaller than their objects"
    if share_found(CORE) > MOST_BY_CORE:
        return "its boxes are larger than their objects"
    return None


def _gives_sizes_outright(reader: OutputReader) -> bool:
    """Tells whether no anchor or stride could be wrong. Such boxes may rightly hold only a part, such as a palm."""
    if reader.built_in is None:
        return True
    return reader.built_in.gives_sizes_outright and "head" not in reader.reading.settings


def _is_found(reader: OutputReader, views: Views, *, at: int, row: Array, window: float) -> bool:
    """Says whether an object is found again when all of its image is gray but for a window around it."""
    centre = (row[:2] + row[2:4]) / 2
    reach = window * (row[2:4] - row[:2]) / 2
    left, top = (centre - reach).clip(min=0).round().astype(int)
    right, bottom = (centre + reach).clip(min=0).round().astype(int)
    pixels = views.pixels(at)
    covered = np.full_like(pixels, 128)
    covered[top:bottom, left:right] = pixels[top:bottom, left:right]
    found = reader.decode(views.run(covered))
    found = found[found[:, 4] >= SAME_SCORE * row[4]]
    return bool(overlaps(row[None], found).max(initial=0) >= SAME_BOX)
