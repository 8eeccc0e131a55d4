"""The cells at which a detector looks, and which of its outputs lie on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError

STRIDES, FIRST_STRIDE_UP_TO = (2, 4, 8, 16, 32, 64, 128), 16
LEVEL_STRIDES = (4, 8, 16, 32, 64)


def grid(width: int, height: int, stride: int) -> tuple[int, int]:
    """Rows and columns."""
    return -(-height // stride), -(-width // stride)


def cells(width: int, height: int, strides: Sequence[int]) -> Array:
    """Column, row and stride of each, row by row and stride by stride."""
    levels = [np.indices(grid(width, height, stride))[::-1].reshape(2, -1).T for stride in strides]
    return np.vstack([np.column_stack([each, np.full(len(each), stride)]) for each, stride in zip(levels, strides)])


def pyramids(width: int, height: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each run of strides that a detector may have, with its number of cells."""
    for first, last in combinations(range(len(STRIDES)), 2):
        strides = STRIDES[first : last + 1]
        if strides[0] <= FIRST_STRIDE_UP_TO:
            yield strides, sum(rows * columns for rows, columns in (grid(width, height, each) for each in strides))


def table(outputs: Tensors, leading: int, width: int, height: int, anchors: Sequence[int] = (1,)) -> Array:
    """The first output of three axes, with a row for each candidate. Their number tells which axis that is."""
    first = next((each for each in outputs.values() if each.ndim == 3), None)
    if first is None or min(first.shape[1:]) <= leading:
        raise MisfitError("the first is no table of boxes and classes")
    counts = {each * count for _, count in pyramids(width, height) for each in anchors}
    for rows in sorted((first[0], first[0].T), key=len, reverse=True):
        if len(rows) in counts:
            return np.asarray(rows)
    raise MisfitError(f"the first fits no grid of a {width} x {height} input")


def levels(outputs: Tensors, width: int, height: int) -> dict[int, list[Array]]:
    """By stride, the outputs that are maps on its grid, each with a row for a cell."""
    strides = {grid(width, height, stride): stride for stride in reversed(LEVEL_STRIDES)}
    given = [value[0] for value in outputs.values() if value.ndim == 4]
    moved = [each.transpose(1, 2, 0) for each in given]
    layouts = [[each for each in layout if each.shape[:2] in strides] for layout in (moved, given)]
    fitting = max(layouts, key=len)
    found: dict[int, list[Array]] = {}
    for each in sorted(fitting, key=lambda each: strides[each.shape[:2]]):
        found.setdefault(strides[each.shape[:2]], []).append(each.reshape(-1, each.shape[2]))
    widths = {stride: [each.shape[1] for each in maps] for stride, maps in found.items()}
    # A segmenter's prototypes lie on a finer grid, and are no level.
    found = {stride: maps for stride, maps in found.items() if widths[stride] == widths[max(found)]}
    if len(found) < 2 or sum(map(len, widths.values())) > sum(map(len, found.values())) + 1:
        raise MisfitError(f"they are not the same maps at each stride of a {width} x {height} input")
    return found


def in_pixels(points: Array, width: int, height: int, boxes: Array) -> Array:
    """Exports for TFLite give places from 0 to 1. A whole table's `boxes` in pixels go far beyond that."""
    return points * ([width, height] * (points.shape[-1] // 2)) if is_normalised(boxes) else points


def is_normalised(boxes: Array) -> bool:
    return bool(boxes[:, :2].max(initial=0) <= 2)
