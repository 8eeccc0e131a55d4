"""A detector's rows, with a mask after the class: logits on a grid that covers the input, row by row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings
from toolchain.kinds.detection.board import decoders as boxes
from toolchain.kinds.detection.board.grids import grid

PROTOTYPE_STRIDES = (1, 2, 4, 8)


def with_masks(
    detect: Callable[[Tensors, int, int, Settings], Array],
) -> Callable[[Tensors, int, int, Settings], Array]:
    """A mask is a weighted sum of prototypes, which are one of the outputs."""

    def decode(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
        name, prototypes = _prototypes(outputs, width, height)
        others = {key: value for key, value in outputs.items() if key != name}
        rows = detect(others, width, height, settings._replace(trailing=len(prototypes))).astype(np.float32)
        if rows.shape[1] - 6 != len(prototypes):
            raise MisfitError(f"each box has {rows.shape[1] - 6} mask weights, for {len(prototypes)} prototypes")
        return np.hstack([rows[:, :6], rows[:, 6:] @ prototypes.reshape(len(prototypes), -1)])

    return decode


yolov5, yolov5_maps = with_masks(boxes.yolov5), with_masks(boxes.yolov5_maps)
yolov8, yolov8_maps = with_masks(boxes.yolov8), with_masks(boxes.yolov8_maps)
end2end = with_masks(boxes.end2end)


def mask_logits(rows: Array, width: int, height: int) -> Array:
    """Boxes x rows x columns, for an input of this size."""
    cells = rows.shape[1] - 6
    down = max(1, round((cells * height / width) ** 0.5))
    if not cells or cells % down:
        raise MisfitError(f"the {cells} values after each class are no grid in the shape of the input")
    return rows[:, 6:].reshape(len(rows), down, cells // down)


def _prototypes(outputs: Tensors, width: int, height: int) -> tuple[str, Array]:
    """The map on the finest grid, with its channels first."""
    for shape in (grid(width, height, stride) for stride in PROTOTYPE_STRIDES):
        for name, value in outputs.items():
            if value.ndim == 4 and shape in (value.shape[2:], value.shape[1:3]):
                return name, value[0] if value.shape[2:] == shape else value[0].transpose(2, 0, 1)
    raise MisfitError(f"none holds the prototypes of masks for a {width} x {height} input")
