"""What scoring needs of one sample's large outputs: the task's answer, and a sketch of the values."""

import math
from typing import Self

import numpy as np

from toolchain.board.arrays import Array, Tensors

TABLE_POSITIONS, MAP_POSITIONS = 16, 40  # along each axis of a sketch
MARK = "\0"  # before the stored names of what is no output


class Digest(dict[str, Array]):
    """It stands for the outputs, and holds a sketch of each under its name."""

    def __init__(self, sketches: Tensors, **found: Array) -> None:
        super().__init__(sketches)
        self.found = found  # what the reader made of the whole outputs: `answer`, and whatever else its task needs

    @classmethod
    def of(cls, outputs: Tensors, **found: Array) -> Self:
        return cls({name: _sketch(values) for name, values in outputs.items()}, **found)

    @classmethod
    def restored(cls, record: Tensors) -> Self:
        found = {name.removeprefix(MARK): each for name, each in record.items() if name.startswith(MARK)}
        return cls({name: each for name, each in record.items() if not name.startswith(MARK)}, **found)

    def record(self) -> Tensors:
        return {**self, **{MARK + name: each for name, each in self.found.items()}}


def _sketch(values: Array) -> Array:
    """Every channel, at evenly spread positions. An odd stride does not keep step with an upsampled grid."""
    if values.ndim < 3:
        return values
    channels, most = _channel_axis(values.shape), TABLE_POSITIONS if values.ndim == 3 else MAP_POSITIONS
    strides = (1 if axis == channels else math.ceil(size / most) | 1 for axis, size in enumerate(values.shape))
    sketch = values[tuple(slice(None, None, stride) for stride in strides)].copy()
    if not np.isfinite(values).all():
        sketch.flat[0] = np.nan
    return sketch


def _channel_axis(shape: tuple[int, ...]) -> int:
    if len(shape) == 4 and shape[2] == shape[3]:
        return 1
    return min(range(len(shape)), key=lambda axis: (shape[axis] == 1, shape[axis]))
