"""Convolutions and dense layers, written as one matrix product of pixels by channels.

Weights are laid out in the order that they are read. The product has spare rows and columns, so that every tile
is whole, whatever the layer's size. Only the final copy into the result has to handle the edges.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from toolchain.board.arrays import Array
from toolchain.targets.tvm.workers.kernels.rewrites import constant, static_shape
from toolchain.targets.tvm.workers.kernels.vectors import Vectors

# Names of blocks, by which schedules know them.
PRODUCT = "product"
DEPTHWISE = "depthwise"

SPARE_ROWS = 16  # This is also the greatest height that a tile may have.


def lower_convolution(vectors: Vectors, builder: Any, call: Any) -> Any:
    """Writes a convolution as a tiled product. It returns the call unchanged to leave it to TVM."""
    data, weights = call.args
    kernel = constant(weights)  # height, width, inputs of a group, outputs
    shape = static_shape(call)
    window = call.attrs
    if kernel is None or not shape or (window.data_layout, window.kernel_layout) != ("NHWC", "HWIO"):
        return call
    depthwise = window.groups == shape[-1] > 1 and kernel.shape[2] == 1
    if window.groups == 1 or depthwise:
        width = vectors.width_for(shape[-1])
    else:  # no tile may span two groups
        per_group = shape[-1] // window.groups
        width = math.gcd(per_group, vectors.width_for(per_group))

    def convolve(image: Any, packed: Any) -> Any:
        channels = int(packed.shape[0]) * width if depthwise else int(image.shape[3])
        padded = _pad(image, window.padding, channels)
        y, x, k = (te.reduce_axis((0, size), name) for size, name in zip(kernel.shape, "yxk", strict=False))

        def operands(pixel: Sequence[Any], channel: Any) -> tuple[Any, Any]:
            batch, row, column = pixel
            row = row * window.strides[0] + y * window.dilation[0]
            column = column * window.strides[1] + x * window.dilation[1]
            first = channel // (shape[-1] // window.groups) * kernel.shape[2] if window.groups > 1 else 0
            weight = packed[channel // width, y, x, k, channel % width]
            return padded[batch, row, column, channel if depthwise else first + k], weight

        return _product(
            DEPTHWISE if depthwise else PRODUCT,
            call=call,
            packed=packed,
            operands=operands,
            axes=[y, x, k],
        )

    return builder.call_te(convolve, data, _pack(kernel, width), primfunc_name_hint="conv2d")


def lower_matmul(vectors: Vectors, builder: Any, call: Any) -> Any:
    """Writes a matrix multiplication as a tiled product. It returns the call unchanged to leave it to TVM."""
    left, right = call.args
    shape = static_shape(call)
    sizes = static_shape(right)
    if not (shape and sizes and static_shape(left) and str(call.ty.dtype).startswith("float")):
        return call
    if min(left.ty.ndim, right.ty.ndim) < 2:
        return call
    weights = constant(right) if len(sizes) == 2 else None
    width = vectors.width_for(shape[-1])

    def multiply(rows: Any, matrix: Any) -> Any:
        packed = _pack_when_run(matrix, width) if weights is None else matrix
        k = te.reduce_axis((0, sizes[-2]), "k")

        def operands(place: Sequence[Any], channel: Any) -> tuple[Any, Any]:
            *batch, row = place
            weight = packed[(channel // width, *_broadcast(batch, sizes[:-2]), k, channel % width)]
            return rows[(*_broadcast(batch, rows.shape[:-2]), row, k)], weight

        return _product(PRODUCT, call=call, packed=packed, operands=operands, axes=[k])

    matrix = right if weights is None else _pack(weights, width)
    return builder.call_te(multiply, left, matrix, primfunc_name_hint="matmul")


def row_of(index: Sequence[Any], shape: Sequence[int]) -> Any:
    """Returns the row of the product that holds this element of the result."""
    return sum(each * math.prod(shape[axis + 1 : -1]) for axis, each in enumerate(index[:-1]))


def _pack(weights: Array, width: int) -> Any:
    """Lays weights of [..., outputs] out as [tiles, ..., width]."""
    whole = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, -weights.shape[-1] % width)])
    tiles = np.moveaxis(whole.reshape(*weights.shape[:-1], -1, width), -2, 0)
    return relax.const(np.ascontiguousarray(tiles), str(weights.dtype))


def _pack_when_run(matrix: Any, width: int) -> Any:
    """Does what `_pack` does, for a matrix that is known only when the model runs."""
    *leading, columns = map(int, matrix.shape)

    def value(*index: Any) -> Any:
        tile, *place, lane = index
        return matrix[(*place, tirx.min(tile * width + lane, columns - 1))].astype(_wide(matrix))

    return te.compute((math.ceil(columns / width), *leading, width), value, "packed")


def _broadcast(batch: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
    """Returns the index into an operand's batch axes, with 0 for each axis that is broadcast."""
    return [index if int(size) > 1 else 0 for index, size in zip(batch[len(batch) - len(sizes) :], sizes, strict=True)]


def _wide(tensor: Any) -> str:
    """Returns the type in which a tensor's values are multiplied and summed."""
    return "float32" if tensor.dtype == "float16" else str(tensor.dtype)


def _pad(image: Any, padding: Sequence[int], channels: int) -> Any:
    """Pads an image. This also widens float16, once, where the product would do so at every use."""
    top, left, bottom, right = padding
    batch, height, width, present = map(int, image.shape)
    wide = _wide(image)
    if not any(padding) and channels == present and wide == image.dtype:
        return image

    def value(n: Any, y: Any, x: Any, c: Any) -> Any:
        inside = tirx.all(y >= top, y < top + height, x >= left, x < left + width, c < present)
        return tirx.if_then_else(inside, image[n, y - top, x - left, c].astype(wide), tirx.const(0, wide))

    return te.compute((batch, top + height + bottom, left + width + right, channels), value, "padded")


def _product(name: str, call: Any, packed: Any, operands: Callable[..., tuple[Any, Any]], axes: list[Any]) -> Any:
    """Builds the matrix of sums, and the copy of it that has the call's shape.

    `operands` returns the value and the weight to multiply, for a pixel and an output channel.
    """
    shape = static_shape(call) or []
    dtype = str(call.ty.dtype)
    pixels = math.prod(shape[:-1])
    strides = [math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)]

    def total(row: Any, channel: Any) -> Any:
        pixel = tirx.min(row, pixels - 1)  # spare rows repeat the last
        place = [pixel // stride % size for stride, size in zip(strides, shape, strict=False)]
        value, weight = operands(place, channel)
        return te.sum(value.astype(dtype) * weight.astype(dtype), axes)

    sums = te.compute((pixels + SPARE_ROWS, packed.shape[0] * packed.shape[-1]), total, name)
    return te.compute(shape, lambda *index: sums[row_of(index, shape), index[-1]], "result")
