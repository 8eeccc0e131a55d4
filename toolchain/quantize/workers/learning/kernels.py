"""Rounds a layer's weights."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.records.scheme import QuantScheme


def rounded_kernel(kernel: Array, output_axis: int | None, scheme: QuantScheme) -> Rounded:
    """Rounds so that each window of a convolution keeps its sum, to half a step.

    Neighbouring pixels are alike, so the errors of a window's weights would otherwise add up.
    """
    axis = output_axis if scheme.per_channel else None
    others = tuple(each for each in range(kernel.ndim) if each != axis)
    scale = np.abs(kernel).max(others) / scheme.largest_weight
    scale = np.where(scale > 1e-20, scale, 1e-8).astype(np.float32)
    grid = Grid(scale=scale, zero_point=np.zeros(scale.shape, np.int8), axis=axis)
    steps = kernel / grid.beside(scale, kernel)
    has_windows = kernel.ndim == 4 and kernel[0, 0].size > 1
    integers = _keeping_sums(steps.reshape(-1, kernel[0, 0].size)) if has_windows else np.rint(steps)
    integers = integers.clip(-scheme.largest_weight, scheme.largest_weight)
    return Rounded(grid=grid, integers=integers.reshape(kernel.shape).astype(np.int8))


def _keeping_sums(rows: Array) -> Array:
    """Rounds all down, and then as many up as the row's sum needs, from the nearest on."""
    floors = np.floor(rows)
    fractions = rows - floors
    ranks = np.argsort(np.argsort(-fractions, axis=1, kind="stable"), axis=1)
    return np.asarray(floors + (ranks < np.rint(fractions.sum(1, keepdims=True))))
