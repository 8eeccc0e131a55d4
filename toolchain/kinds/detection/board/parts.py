"""Shows the parts of a head's candidates where they lie in a model's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.tensors import Stored, stored
from toolchain.kinds.detection.board.head import Head, Level, Place


class PartReader:
    """Shows the parts of one frame's outputs as cells x anchors x columns, without converting them."""

    def __init__(self, head: Head, outputs: Mapping[str, Array]) -> None:
        self._head = head
        self._outputs = outputs

    def view(self, level: Level, place: Place) -> Stored:
        """Gives a view of one part of a level's candidates."""
        output = stored(self._outputs, place.output)
        values = output.values
        shape = (self._cell_count(level), len(level.anchors), place.columns)
        if not shape[0]:
            return output._replace(values=np.empty(shape, values.dtype))
        if not values.flags.c_contiguous:
            values, place = _as_in_memory(values, place, shape)
        return output._replace(values=_part_of(values, place, shape))

    def _cell_count(self, level: Level) -> int:
        if not self._head.is_list:
            return level.rows * level.columns
        held = int(stored(self._outputs, level.box.output).values.size) // level.box.cell_step
        if self._head.count_output is None:
            return held
        count = float(np.nan_to_num(self._outputs[self._head.count_output]).item())
        return min(held, max(0, round(count)))


def _part_of(contiguous: Array, place: Place, shape: tuple[int, int, int]) -> Array:
    size = contiguous.itemsize
    steps = (place.cell_step * size, place.anchor_step * size, place.column_step * size)
    return np.ndarray(shape, contiguous.dtype, buffer=contiguous, offset=place.start * size, strides=steps)


def _as_in_memory(values: Array, place: Place, shape: tuple[int, int, int]) -> tuple[Array, Place]:
    """Gives a contiguous array, and the part's place in it.

    A TFLite file's maps have their channels last, and come as transposed views. Copying those would take longer than
    all the decoding.
    """
    axes = tuple(sorted(range(values.ndim), key=lambda axis: -values.strides[axis]))
    in_memory = values.transpose(axes)
    if in_memory.flags.c_contiguous:
        moved = _place_after_transposing(place, shape, values.shape, axes)
        if moved:
            return in_memory, moved
    return values.copy(), place


@lru_cache(maxsize=256)
def _place_after_transposing(
    place: Place, shape: tuple[int, int, int], output_shape: tuple[int, ...], axes: tuple[int, ...]
) -> Place | None:
    """Finds where a part lies once its output's axes are in this order, unless its steps would then be uneven."""
    numbered = np.arange(np.prod(output_shape)).reshape([output_shape[axis] for axis in axes])
    wanted = _part_of(numbered.transpose(np.argsort(axes)).copy(), place, shape)
    start = int(wanted[0, 0, 0])
    steps = [int(wanted.take(min(1, length - 1), axis)[0, 0]) - start for axis, length in enumerate(shape)]
    if not np.array_equal(wanted, start + np.tensordot(steps, np.indices(shape), 1)):
        return None
    return place._replace(start=start, cell_step=steps[0], anchor_step=steps[1], column_step=steps[2])
