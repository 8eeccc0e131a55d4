"""The parts of a picture that the gate judges one by one, since a fault in one hardly shows in the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array

GRID = 6  # cells along each side


@dataclass(frozen=True, kw_only=True)
class Region:
    """A block of the grid's cells."""

    title: str
    rows: range
    columns: range

    @property
    def cells(self) -> list[int]:
        """The numbers of its cells, counted row by row."""
        return [GRID * row + column for row in self.rows for column in self.columns]

    @property
    def share(self) -> float:
        """Its share of the picture's area."""
        return len(self.cells) / GRID**2

    def total(self, by_cell: Array) -> float:
        """Sums the values of its cells."""
        return float(by_cell[self.cells].sum())


def cells_at(*, across: Array, down: Array) -> Array:
    """Returns the cell of each place, which is given from 0 to 1. A place outside the picture is in the nearest."""
    column = np.clip(across * GRID, 0, GRID - 1).astype(int)
    row = np.clip(down * GRID, 0, GRID - 1).astype(int)
    return np.asarray(GRID * row + column)


def cells_of_map(height: int, width: int) -> Array:
    """Returns the cell of each pixel."""
    across = (np.arange(width) + 0.5) / width
    down = (np.arange(height)[:, None] + 0.5) / height
    return cells_at(across=across, down=down)


def summed_by_cell(values: Array) -> Array:
    """Returns the sum of a map's values in each cell."""
    height, width = values.shape
    return np.bincount(cells_of_map(height, width).ravel(), weights=values.ravel(), minlength=GRID**2)


def _span(cells: range) -> str:
    return f"{cells.start / GRID:.0%} to {cells.stop / GRID:.0%}"


def _regions() -> Iterator[Region]:
    # The ninths overlap by half, so that a fault is never only on their borders.
    third = GRID // 3
    thirds = [range(start, start + third) for start in range(GRID - third + 1)]
    for rows in thirds:
        for columns in thirds:
            yield Region(title=f"at {_span(columns)} across and {_span(rows)} down", rows=rows, columns=columns)

    # Strips find a lost edge.
    strips = [range(start, start + 1) for start in range(GRID)]
    for columns in strips:
        yield Region(title=f"at {_span(columns)} across", rows=range(GRID), columns=columns)
    for rows in strips:
        yield Region(title=f"at {_span(rows)} down", rows=rows, columns=range(GRID))


REGIONS = tuple(_regions())
