"""Describes a compiled file's inputs and outputs to the C library."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.entries import ModelEntry
from toolchain.board.tensors import prepare
from toolchain.board.windows import longest_line
from toolchain.records.artifact import ImageSpec, TensorSpec
from toolchain.records.codec import Json
from toolchain.targets.c.workers.syntax import Code, array, double, enumerator, integers

TYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64")  # of an ek_tensor
BYTE_TYPES = ("int8", "uint8")
LEVELS = np.arange(256, dtype=np.uint8)
LETTERBOXES = {"center": "letterbox_centre", "top-left": "letterbox_top_left"}


def is_readable(output: TensorSpec) -> bool:
    """Says whether the library can read an output: it has a fixed size, and a type that the library knows."""
    return all(output.shape) and output.dtype in (*TYPES, "bool")


def shape_of(output: TensorSpec) -> list[int]:
    """Returns the shape that an output has in the float model."""
    stored = cast(list[int], output.shape)
    return [stored[axis] for axis in output.transpose] if output.transpose else stored


def described_output(output: TensorSpec, tolerance: float | None) -> Json:
    """Returns the members of an `ek_output`. Where the accelerator gives integers, C reads those and not floats."""
    grid = output.quantization or output.native
    dtype = (grid and grid.dtype) or output.dtype
    axes = _axes(output)
    stored = {
        "type": enumerator("uint8" if dtype == "bool" else dtype),
        "scale": float(grid.scale if grid else 1),
        "zero_point": grid.zero_point if grid else None,
        "axis_count": len(axes) or None,
        "axes": axes or None,
    }
    return {
        **described_result(output.name, shape_of(output)),
        "stored": stored,
        "is_whole": grid is None and not dtype.startswith("float"),
        "tolerance": tolerance,
    }


def described_result(name: str, shape: Sequence[int]) -> Json:
    """Returns the members of an `ek_output` of floats that lie in order."""
    return {"name": name, "rank": len(shape), "shape": array("int", shape), "count": math.prod(shape)}


def _axes(output: TensorSpec) -> list[tuple[int, int]]:
    """Returns each axis's span in the float model's order and its step in memory, unless those are the same."""
    if not output.transpose:
        return []
    shape = shape_of(output)
    stored = cast(list[int], output.shape)
    axes: list[tuple[int, int]] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        span = math.prod(shape[axis + 1 :])
        step = math.prod(stored[output.transpose[axis] + 1 :])
        if axes and axes[-1][1] == size * step:  # as for rows and columns, which C then passes in one run
            axes.pop()
        axes.append((span, step))
    return [] if len(axes) == 1 else axes


def described_framing(spec: TensorSpec, image: ImageSpec, *, can_fill: bool) -> Json:
    """Returns the members of an `ek_framing`."""
    resize = LETTERBOXES[image.anchor or "center"] if image.resize == "letterbox" else image.resize
    return {
        "width": image.width,
        "height": image.height,
        "color": enumerator(image.color),
        "resize": enumerator(resize),
        "crop_fraction": double(image.crop_fraction or 1),
        "interpolation": enumerator(image.interpolation),
        "antialias": image.antialias,
        "pad": image.pad,
        "can_fill": can_fill,
        "longest_line": double(longest_line(image.width, image.resize)) if image.overlap else None,
        "is_planar": spec.layout == "NCHW",
        "levels": _levels(spec, image) if can_fill else None,
    }


def channels_of(image: ImageSpec) -> int:
    return 1 if image.color == "gray" else 3


def as_fed(spec: TensorSpec, values: Array) -> Array:
    """Returns an input in the type and order in which the compiled file takes it."""
    (prepared,) = prepare(cast(ModelEntry, {"inputs": [spec.to_json()]}), {spec.name: values})
    return np.asarray(prepared)


def _levels(spec: TensorSpec, image: ImageSpec) -> Code | None:
    """Returns the byte that the file takes for each level of each channel, unless that is the level itself."""
    ramp = np.repeat(LEVELS.reshape(1, 1, -1, 1), channels_of(image), axis=3)
    fed = as_fed(spec, ramp).view(np.uint8)
    by_channel = fed.reshape(-1, len(LEVELS)) if spec.layout == "NCHW" else fed[0, 0].T
    if (by_channel == LEVELS).all():
        return None
    return Code(f"(const uint8_t[]){integers(by_channel.ravel().tolist())}")
