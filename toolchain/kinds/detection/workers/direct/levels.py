"""Finds the grids of a head's candidates, and where their values lie among a tail's inputs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.candidates import READ_PARTS
from toolchain.kinds.detection.board.head import Head, Level, Place, Prototypes
from toolchain.kinds.detection.board.parts import PartReader
from toolchain.kinds.detection.workers.direct.probing import Shapes, pair
from toolchain.kinds.detection.workers.direct.tracing import NO_SOURCE, NoFitError, least_marks

SAME_PLACE = 0.01  # pixels


class Grid(NamedTuple):
    rows: int
    columns: int
    anchors: int
    stride: tuple[float, float]

    @property
    def candidates(self) -> int:
        return self.rows * self.columns * self.anchors


class Sources:
    """For each part of each candidate, the first and the last of the tail's input values that it is computed from.

    Those values are numbered in one sequence, through all the inputs.
    """

    def __init__(self, tail: ModelProto, head: Head, shapes: Shapes) -> None:
        self._tail = tail
        self._head = head
        self._shapes = shapes
        self._names = list(shapes)
        self._starts = np.cumsum([0, *map(math.prod, shapes.values())])

        rising = np.arange(self._starts[-1], dtype=np.int32)
        falling = -rising
        self._marked = self._traced(rising)
        marked_backwards = self._traced(falling)
        self._first: Tensors = {}
        self._last: Tensors = {}
        for part in READ_PARTS:
            if getattr(head.levels[0], part):
                self._note(part, self._marked, marked_backwards)
        if head.angle:  # a turned box's centre depends on its angle too, which is a part of its own
            rising[self._first["angle"]] = NO_SOURCE
            falling[self._first["angle"]] = NO_SOURCE
            self._note("box", self._traced(rising), self._traced(falling))

    def levels(self, centres: Array) -> Iterator[Level]:
        """Divides the candidates into levels, whose anchors are still to be measured.

        `centres` are those of their boxes when all the tail's inputs are 0, and so show their cells.
        """
        inputs = np.stack([self._input_of(first) for first in self._first.values()], axis=1)
        start = 0
        while start < len(centres):
            alike = _leading((inputs[start:] == inputs[start]).all(1))
            grid = _first_grid(centres[start : start + alike])
            places = {part: self._place(part, start, grid) for part in self._first}
            yield Level(
                rows=grid.rows,
                columns=grid.columns,
                stride=grid.stride,
                anchors=((1.0, 1.0),) * grid.anchors,
                **places,
            )
            start += grid.candidates

    def prototypes(self) -> Prototypes | None:
        """Names the input that the tail hands on as the prototypes of masks."""
        about = self._head.prototypes
        if about is None:
            return None
        return about._replace(output=self._names[self._input_of(self._marked[about.output].min())])

    def _traced(self, marks: Array) -> Tensors:
        """Gives each value of the tail's outputs the least mark of its sources."""
        pieces = zip(self._names, np.split(marks, self._starts[1:-1]), strict=True)
        return least_marks(self._tail, {name: piece.reshape(self._shapes[name]) for name, piece in pieces})

    def _note(self, part: str, marked: Tensors, marked_backwards: Tensors) -> None:
        """Notes the first and the last source of one part of each candidate."""
        first = self._by_candidate(part, marked)
        if (first != NO_SOURCE).all():
            self._first[part] = first
            self._last[part] = -self._by_candidate(part, marked_backwards)
        elif part != "objectness":  # YOLOv6's is always 1, so a head can do without
            raise NoFitError(f"it does not compute every candidate's {part} from its inputs")

    def _by_candidate(self, part: str, marked: Tensors) -> Array:
        """Gives each candidate's least mark in one part."""
        reader = PartReader(self._head, marked)
        views = (reader.view(level, getattr(level, part)).values for level in self._head.levels)
        return np.concatenate([view.min(2).ravel() for view in views])

    def _input_of(self, numbers: Array) -> Array:
        """Says in which of the tail's inputs each of these numbered values lies."""
        return np.searchsorted(self._starts, numbers, side="right") - 1

    def _place(self, part: str, start: int, grid: Grid) -> Place:
        """Reads the steps off the first candidates of a level. Whether the others keep to them is proved later."""
        first = self._first[part][start : start + grid.candidates]
        at = int(self._input_of(first[0]))
        shape = self._shapes[self._names[at]]
        span = int(self._last[part][start] - first[0])
        # A part's columns lie along one axis: the outermost on which its first and last value differ.
        steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        column_step = next(step for step in steps if span % step == 0) if span else 1
        place = Place(
            output=self._names[at],
            start=int(first[0] - self._starts[at]),
            columns=span // column_step + 1,
            cell_step=int(first[grid.anchors] - first[0]) if len(first) > grid.anchors else 0,
            anchor_step=int(first[1] - first[0]) if grid.anchors > 1 else 0,
            column_step=column_step,
        )
        last_cell = place.start + (grid.rows * grid.columns - 1) * place.cell_step
        end = last_cell + (grid.anchors - 1) * place.anchor_step + span
        if min(place.cell_step, place.anchor_step) < 0 or end >= math.prod(shape):
            raise NoFitError(f"the candidates' {part} do not lie evenly in one of its inputs")
        return place


def _first_grid(centres: Array) -> Grid:
    """Gives the grid on which the first of these centres lie. Where all are the same, they are a plain list."""
    anchors = _leading((np.abs(centres - centres[0]) < SAME_PLACE).all(1))
    if anchors == len(centres):
        return Grid(rows=1, columns=len(centres), anchors=1, stride=(0.0, 0.0))
    cells = centres[::anchors]
    columns = _leading(np.abs(cells[:, 1] - cells[0, 1]) < SAME_PLACE)
    # The next level starts at the top again.
    rows = 1 + _leading(np.diff(cells[::columns, 1]) > SAME_PLACE)
    if min(rows, columns) < 2 or rows * columns * anchors > len(centres):
        raise NoFitError("its candidates lie on no grid")
    stride = (cells[rows * columns - 1] - cells[0]) / [columns - 1, rows - 1]
    return Grid(rows=rows, columns=columns, anchors=anchors, stride=pair(stride))


def _leading(flags: Array) -> int:
    """Counts how many are true before the first that is false."""
    return int(np.append(flags, False).argmin())
