"""What scoring needs of one sample's large outputs: the task's answer, and a sketch of the values."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from toolchain.board.arrays import Array, Tensors

TABLE_POSITIONS = 16  # along the long axis of a table's sketch
MAP_POSITIONS = 40  # along each side of a map's
MARK = "\0"  # before the stored names of what is no output


class Digest(dict[str, Array]):
    """The reduced form of a sample's outputs. As a dict, it holds a sketch of each output under its name."""

    def __init__(self, sketches: Tensors, **found: Array) -> None:
        super().__init__(sketches)
        self.found = found  # what the reader made of the whole outputs: `answer`, and whatever else its task needs

    @classmethod
    def of(cls, outputs: Tensors, **found: Array) -> Self:
        """Reduces whole outputs."""
        return cls({name: _sketch(values) for name, values in outputs.items()}, **found)

    @classmethod
    def restored(cls, record: Tensors) -> Self:
        """Reads what `record` has given."""
        found = {name.removeprefix(MARK): each for name, each in record.items() if name.startswith(MARK)}
        sketches = {name: each for name, each in record.items() if not name.startswith(MARK)}
        return cls(sketches, **found)

    def record(self) -> Tensors:
        """Returns all its arrays in one dict, for storing."""
        marked = {MARK + name: each for name, each in self.found.items()}
        return {**self, **marked}


def _sketch(values: Array) -> Array:
    """Shrinks each channel to a few cells. Each cell is a weighted sum of all the values that it covers."""
    if values.ndim < 3 or values.dtype.kind != "f" or not values.size:
        return values  # whole numbers may be classes, which do not add up. They compress well instead
    blocks = _blocks(values.shape)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity must come through
        sketch = _summed(values * blocks.weights, blocks.starts)
    if np.isfinite(sketch).all():
        sketch = sketch.clip(values.min(), values.max())  # so that probabilities stay probabilities
    return sketch


class _Blocks(NamedTuple):
    starts: list[Array]  # of the cells, along each axis
    weights: Array  # of each position


@lru_cache(16)
def _blocks(shape: tuple[int, ...]) -> _Blocks:
    """Divides the positions into cells, and weighs them so that a cell is like one typical value of its own.

    A cell is the mean of its values, plus a random projection of how they differ from that mean. So an offset and
    noise both keep their size, which a plain mean would not allow, and no pattern of faults cancels out.
    """
    most = TABLE_POSITIONS if len(shape) == 3 else MAP_POSITIONS
    channels = _channel_axis(shape)
    positions = [1 if axis == channels else size for axis, size in enumerate(shape)]
    starts = [np.arange(0, size, math.ceil(size / most)) for size in positions]

    def cell_sums(values: Array) -> Array:
        """Gives each position the sum over its cell."""
        sums = _summed(values, starts)
        for axis, each in enumerate(starts):
            sums = sums.repeat(np.diff(each, append=positions[axis]), axis)
        return sums

    sizes = cell_sums(np.ones(positions))
    # Unlike Generator, RandomState gives the same numbers in every toolchain's numpy.
    noise = np.random.RandomState(0).uniform(-1, 1, positions) * math.sqrt(3)
    weights = 1 / sizes + (noise - cell_sums(noise) / sizes) / np.sqrt(sizes)
    starts[channels] = np.arange(shape[channels])
    return _Blocks(starts=starts, weights=weights.astype(np.float32))


def _summed(values: Array, starts: list[Array]) -> Array:
    for axis in reversed(range(values.ndim)):
        if len(starts[axis]) < values.shape[axis]:
            values = np.add.reduceat(values, starts[axis], axis)
    return values


def _channel_axis(shape: tuple[int, ...]) -> int:
    if len(shape) == 4 and shape[2] == shape[3]:
        return 1
    # Otherwise it is the shortest axis that is longer than 1.
    return min(range(len(shape)), key=lambda axis: (shape[axis] == 1, shape[axis]))
