"""Convolutions and dense layers, written as one matrix product of pixels by channels.

Weights are laid out in the order that they are read. The product has spare rows and columns, so that every tile
is whole, whatever the layer's size: only the copy out of it minds the edges.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax, te, tirx

from toolchain.data.records import Array
from toolchain.targets.tvm.kernels.vectors import Vectors

PRODUCT, DEPTHWISE, PADDED = "product", "depthwise", "padded"  # names of blocks, by which schedules know them
SPARE_ROWS = 16  # and so the tallest tile


@dataclass(frozen=True)
class Window:
    strides: Sequence[int]
    padding: Sequence[int]  # top, left, bottom, right
    dilation: Sequence[int]
    groups: int


def lower_convolution(vectors: Vectors, builder: Any, call: Any) -> Any:
    data, weights = call.args
    shape, attributes = static_shape(call), call.attrs
    if not (shape and isinstance(weights, tvm.ir.GenericConst) and attributes.data_layout == "NHWC"):
        return call
    window = Window(attributes.strides, attributes.padding, attributes.dilation, attributes.groups)
    kernel = weights.value.numpy()  # height, width, inputs of a group, outputs
    depthwise = window.groups == shape[-1] > 1 and kernel.shape[2] == 1
    if window.groups == 1 or depthwise:
        width = vectors.width_for(shape[-1])
    else:  # no tile may span two groups
        per_group = shape[-1] // window.groups
        width = math.gcd(per_group, vectors.width_for(per_group))

    def convolve(image: Any, packed: Any) -> Any:
        padded = _pad(image, window.padding, int(packed.shape[0]) * width if depthwise else int(image.shape[3]))
        y, x, k = (te.reduce_axis((0, size), name) for size, name in zip(kernel.shape, "yxk", strict=False))

        def operands(pixel: Sequence[Any], channel: Any) -> tuple[Any, Any]:
            batch, row, column = pixel
            row = row * window.strides[0] + y * window.dilation[0]
            column = column * window.strides[1] + x * window.dilation[1]
            first = channel // (shape[-1] // window.groups) * kernel.shape[2] if window.groups > 1 else 0
            weight = packed[channel // width, y, x, k, channel % width]
            return padded[batch, row, column, channel if depthwise else first + k], weight

        return _product(DEPTHWISE if depthwise else PRODUCT, call, packed, operands, [y, x, k])

    return builder.call_te(convolve, data, _pack(kernel, width), primfunc_name_hint="conv2d")


def lower_dense(vectors: Vectors, builder: Any, call: Any) -> Any:
    data, weights = call.args
    shape = static_shape(call)
    if not (shape and isinstance(weights, tvm.ir.GenericConst) and weights.ty.ndim == 2 <= data.ty.ndim):
        return call
    matrix, width = weights.value.numpy(), vectors.width_for(shape[-1])
    if matrix.dtype.kind != "f":
        return call

    def multiply(rows: Any, packed: Any) -> Any:
        k = te.reduce_axis((0, len(matrix)), "k")
        return _product(
            PRODUCT, call, packed, lambda row, to: (rows[(*row, k)], packed[to // width, k, to % width]), [k]
        )

    return builder.call_te(multiply, data, _pack(matrix, width), primfunc_name_hint="dense")


def static_shape(expression: Any) -> list[int] | None:
    sizes = getattr(getattr(expression.ty, "shape", None), "values", None)
    known = sizes is not None and all(isinstance(size, tirx.IntImm) for size in sizes)
    return [int(size) for size in sizes or ()] if known else None


def row_of(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """The row of the product that holds this element of the result."""
    return sum(each * math.prod(shape[axis + 1 : -1]) for axis, each in enumerate(index[:-1]))


def _pack(weights: Array, width: int) -> Any:
    """[..., outputs] becomes [tiles, ..., width]."""
    whole = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, -weights.shape[-1] % width)])
    tiles = np.moveaxis(whole.reshape(*weights.shape[:-1], -1, width), -2, 0)
    return relax.const(np.ascontiguousarray(tiles), str(weights.dtype))


def _pad(image: Any, padding: Sequence[int], channels: int) -> Any:
    """Also widens float16, once, where the product would do so at every use."""
    top, left, bottom, right = padding
    batch, height, width, present = map(int, image.shape)
    wide = "float32" if image.dtype == "float16" else image.dtype
    if not any(padding) and channels == present and wide == image.dtype:
        return image

    def value(n: Any, y: Any, x: Any, c: Any) -> Any:
        inside = tirx.all(y >= top, y < top + height, x >= left, x < left + width, c < present)
        return tirx.if_then_else(inside, image[n, y - top, x - left, c].astype(wide), tirx.const(0, wide))

    return te.compute((batch, top + height + bottom, left + width + right, channels), value, PADDED)


def _product(name: str, call: Any, packed: Any, operands: Callable[..., tuple[Any, Any]], axes: list[Any]) -> Any:
    shape, dtype = static_shape(call) or [], str(call.ty.dtype)
    pixels, strides = math.prod(shape[:-1]), [math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)]

    def total(row: Any, channel: Any) -> Any:
        pixel = tirx.min(row, pixels - 1)  # spare rows repeat the last
        place = [pixel // stride % size for stride, size in zip(strides, shape, strict=False)]
        value, weight = operands(place, channel)
        return te.sum(value.astype(dtype) * weight.astype(dtype), axes)

    sums = te.compute((pixels + SPARE_ROWS, packed.shape[0] * packed.shape[-1]), total, name)
    return te.compute(shape, lambda *index: sums[row_of(index, shape), index[-1]], "result")
