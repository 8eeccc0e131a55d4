"""The grids on which a detector may have its candidates, and the ways in which outputs may hold them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from toolchain.kinds.detection.board.head import Place

Shapes = Mapping[str, Sequence[int]]

STRIDES = (2, 4, 8, 16, 32, 64, 128)
LARGEST_FIRST_STRIDE = 16
PYRAMIDS = tuple(
    STRIDES[first : last + 1]
    for first, last in combinations(range(len(STRIDES)), 2)
    if STRIDES[first] <= LARGEST_FIRST_STRIDE
)


class Grid(NamedTuple):
    """The cells of one stride, each of which has a candidate for each anchor."""

    rows: int
    columns: int
    stride: int  # 0 where the candidates lie on no cells
    anchors: int = 1

    @classmethod
    def over(cls, width: int, height: int, stride: int, anchors: int = 1) -> "Grid":
        """Gives the grid that covers an input of this size."""
        return cls(rows=math.ceil(height / stride), columns=math.ceil(width / stride), stride=stride, anchors=anchors)

    @classmethod
    def flat(cls, candidates: int) -> "Grid":
        """Gives a single row, for candidates that lie on no cells."""
        return cls(rows=1, columns=candidates, stride=0)

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def candidates(self) -> int:
        return self.cells * self.anchors


class Block(NamedTuple):
    """The same columns for every candidate: one output for all grids, or one for each."""

    places: tuple[Place, ...]  # for each grid
    layout: str

    @property
    def columns(self) -> int:
        return self.places[0].columns

    @property
    def outputs(self) -> set[str]:
        return {place.output for place in self.places}

    def sliced(self, first: int, columns: int) -> list[Place]:
        """Gives the place of some of its columns on each grid."""
        return [each._replace(start=each.start + first * each.column_step, columns=columns) for each in self.places]


def blocks_on(grids: Sequence[Grid], shapes: Shapes, *, by_anchor: bool) -> list[Block]:
    """Finds every block that the outputs may hold on these grids, in the outputs' order.

    In a table `by_anchor`, a grid's candidates are listed anchor by anchor, and not cell by cell.
    """
    hashable_shapes = tuple((name, tuple(shape)) for name, shape in shapes.items())
    return _blocks_on(tuple(grids), hashable_shapes, by_anchor=by_anchor)


@lru_cache(maxsize=1024)  # many descriptions are tried on the same few grids
def _blocks_on(grids: Sequence[Grid], outputs: Sequence[tuple[str, Sequence[int]]], *, by_anchor: bool) -> list[Block]:
    shapes = dict(outputs)
    found = list(_joined_blocks(grids, shapes, by_anchor=by_anchor))
    if grids[0].stride:
        found += _separate_blocks(grids, shapes, by_anchor=by_anchor)
    order = list(shapes)
    return sorted(dict.fromkeys(found), key=lambda block: min(map(order.index, block.outputs)))


def lists_in(shapes: Shapes) -> dict[int, list[Block]]:
    """Finds the outputs that may be plain lists with a row for each candidate, by their number of rows."""
    found = defaultdict(list)
    for name, shape in shapes.items():
        sides = []
        if len(shape) == 2 or (len(shape) == 3 and shape[0] == 1):
            sides.append((shape[-2], shape[-1]))
        if len(shape) == 1 or (len(shape) == 2 and shape[0] == 1):
            sides.append((shape[-1], 1))
        for rows, columns in dict.fromkeys(sides):
            place = Place(output=name, start=0, columns=columns, cell_step=columns, anchor_step=0, column_step=1)
            found[rows].append(Block(places=(place,), layout="rows"))
    return found


def places_on(grid: Grid, name: str, shape: Sequence[int], *, by_anchor: bool) -> Iterator[tuple[str, Place]]:
    """Yields each layout in which one output may hold just this grid's candidates, with their place."""
    for layout, table in _tables(grid.candidates, name, shape):
        yield layout, _within(table, grid, first=0, by_anchor=by_anchor)

    sides = list(shape[1:])
    area = [grid.rows, grid.columns]
    columns, spare = divmod(math.prod(sides), grid.candidates)
    if spare or not columns or shape[0] != 1:
        return
    depth = grid.anchors * columns
    if sides in ([depth, *area], [grid.anchors, columns, *area]):
        steps = {"cell_step": 1, "anchor_step": columns * grid.cells, "column_step": grid.cells}
        yield "channels first", Place(output=name, start=0, columns=columns, **steps)
    if sides in ([*area, depth], [*area, grid.anchors, columns]):
        steps = {"cell_step": depth, "anchor_step": columns, "column_step": 1}
        yield "channels last", Place(output=name, start=0, columns=columns, **steps)
    if sides == [grid.anchors, *area, columns]:
        steps = {"cell_step": columns, "anchor_step": columns * grid.cells, "column_step": 1}
        yield "anchors first", Place(output=name, start=0, columns=columns, **steps)


def _joined_blocks(grids: Sequence[Grid], shapes: Shapes, *, by_anchor: bool) -> Iterator[Block]:
    """Yields the blocks in which one table holds the candidates of all grids."""
    total = sum(grid.candidates for grid in grids)
    for name, shape in shapes.items():
        for layout, table in _tables(total, name, shape):
            places = []
            first = 0
            for grid in grids:
                places.append(_within(table, grid, first=first, by_anchor=by_anchor))
                first += grid.candidates
            yield Block(places=tuple(places), layout=layout)


def _separate_blocks(grids: Sequence[Grid], shapes: Shapes, *, by_anchor: bool) -> Iterator[Block]:
    """Yields the blocks in which each grid has an output of its own.

    Where each grid has several outputs of one layout and width, the first ones belong together, and so on.
    """
    alike: dict[tuple[str, int], list[list[Place]]] = defaultdict(lambda: [[] for _ in grids])
    for number, grid in enumerate(grids):
        for name, shape in shapes.items():
            for layout, place in places_on(grid, name, shape, by_anchor=by_anchor):
                alike[layout, place.columns][number].append(place)
    for (layout, _), by_grid in alike.items():
        for places in zip(*by_grid, strict=False):
            if len({place.output for place in places}) == len(grids):
                yield Block(places=places, layout=layout)


def _tables(candidates: int, name: str, shape: Sequence[int]) -> Iterator[tuple[str, Place]]:
    """Yields each way in which an output is a table with a row, or a column, for each of so many candidates."""
    sides = list(shape[1:] if len(shape) > 2 and shape[0] == 1 else shape)
    if len(sides) not in (2, 3) or not all(sides):
        return
    columns = math.prod(sides) // candidates
    if sides[0] == candidates and len(sides) == 2:
        yield "rows", Place(output=name, start=0, columns=columns, cell_step=columns, anchor_step=0, column_step=1)
    # Keypoints may come as keypoints x values x candidates.
    if sides[-1] == candidates and (len(sides) == 2 or sides[1] in (2, 3)):
        place = Place(output=name, start=0, columns=columns, cell_step=1, anchor_step=0, column_step=candidates)
        yield "columns", place


def _within(table: Place, grid: Grid, first: int, *, by_anchor: bool) -> Place:
    """Gives the place of a grid whose candidates start at a table's `first`."""
    step = table.cell_step
    if by_anchor:
        return table._replace(start=first * step, anchor_step=grid.cells * step)
    return table._replace(start=first * step, cell_step=grid.anchors * step, anchor_step=step)
