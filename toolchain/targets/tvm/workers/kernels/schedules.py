"""The order in which each kernel's loops run on a CPU."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tvm import s_tir, tirx

from toolchain.targets.tvm.workers.kernels.products import DEPTHWISE, PRODUCT, SPARE_ROWS, row_of
from toolchain.targets.tvm.workers.kernels.vectors import Vectors

WORTH_THREADS = 2**16  # operations in a loop nest. Fewer are done before another thread has woken
PARALLEL_TURNS = 16  # A parallel loop with this many turns divides evenly enough among a few cores.


@dataclass(frozen=True)
class Tiling:
    """The choices that a product's schedule leaves open. A number may be one that MetaSchedule draws."""

    height: int  # pixels of a tile
    weights_stay: bool  # whether a tile's weights meet every pixel before the next are read, or the reverse
    unroll: int = 1  # of the innermost sum


@dataclass(frozen=True)
class Product:
    """The sizes of the convolution or the matrix product in a kernel."""

    name: str
    pixels: int
    row: int  # pixels in one row of the image
    width: int  # channels of a tile
    depth: int  # of the innermost sum
    weights: int  # how many values there are
    inputs: int  # how many values there are

    @classmethod
    def find(cls, schedule: Any) -> "Product | None":
        """Returns the kernel's product, or None if it has none."""
        blocks = [schedule.get(block) for block in _blocks(schedule)]
        for block, result in pairwise(blocks):
            if block.name_hint in (PRODUCT, DEPTHWISE):
                image, packed = ([int(size) for size in read.source.shape] for read in block.reads)
                *pixels, _ = _extents(result)
                return cls(
                    name=block.name_hint,
                    pixels=math.prod(pixels),
                    row=pixels[-1],
                    width=packed[-1],
                    depth=_extents(block)[-1],
                    weights=math.prod(packed),
                    inputs=math.prod(image),
                )
        return None

    def heights(self, vectors: Vectors) -> list[int]:
        """Returns all the heights of a tile that may be worth a try."""
        vectors_per_pixel = math.ceil(self.width / vectors.lanes)
        most = min(self.pixels, SPARE_ROWS, vectors.registers // vectors_per_pixel)
        every = range(1, most + 1)
        if self.name == DEPTHWISE:
            return [each for each in every if self.row % each == 0]
        return list(every[most // 3 :])

    def usual_tiling(self, vectors: Vectors) -> Tiling:
        """Returns the tiling for a kernel that has not been tuned."""
        height = vectors.height_for(self.pixels, self.width)
        if self.name == DEPTHWISE:
            # Its tiles stay within a row, since its few sums per pixel would not pay for finding each pixel's row.
            return Tiling(height=_divisor(self.row, height), weights_stay=False)
        return Tiling(
            height=height,
            weights_stay=self.weights > self.inputs,
            unroll=_divisor(self.depth, vectors.unroll),
        )


def schedule_kernel(kernel: Any, vectors: Vectors) -> Any:
    """Returns the default schedule of a kernel."""
    schedule = s_tir.Schedule(kernel)
    product = Product.find(schedule)
    tiling = product.usual_tiling(vectors) if product else None
    return _arrange(schedule, product, tiling, vectors)


def design_space(blank: Any, vectors: Vectors) -> list[Any]:
    """Returns the usual schedules for a product, with their tiling left to MetaSchedule."""
    product = Product.find(blank)
    assert product is not None
    heights = product.heights(vectors)
    unrolls = [each for each in (1, 2, 3, 4) if product.depth % each == 0]

    def sampled(weights_stay: bool) -> Any:
        schedule = blank.copy()
        height = schedule.sample_categorical(heights, [1 / len(heights)] * len(heights))
        unroll = schedule.sample_categorical(unrolls, [1 / len(unrolls)] * len(unrolls))
        return _arrange(schedule, product, Tiling(height=height, weights_stay=weights_stay, unroll=unroll), vectors)

    return [sampled(weights_stay=False), sampled(weights_stay=True)]


def _arrange(schedule: Any, product: Product | None, tiling: Tiling | None, vectors: Vectors) -> Any:
    _inline(schedule)
    blocks = _blocks(schedule)
    if product and tiling:
        names = [schedule.get(block).name_hint for block in blocks]
        sums = blocks.pop(names.index(product.name))
        (result,) = schedule.get_consumers(sums)
        blocks = [block for block in blocks if not schedule.get(block).same_as(schedule.get(result))]
        _tile(schedule, sums=sums, result=result, width=product.width, tiling=tiling)
    for block in blocks:
        _spread(schedule, block, vectors)
    return schedule


def _inline(schedule: Any) -> None:
    """Merges each elementwise block into its readers, unless they would then compute a value many times."""
    for block in reversed(_blocks(schedule)):
        readers = [schedule.get(each) for each in schedule.get_consumers(block)]
        size = math.prod(_extents(schedule.get(block)))
        if readers and all(math.prod(_extents(reader)) <= size and not reader.init for reader in readers):
            with suppress(s_tir.ScheduleError):  # a sum, or one of the kernel's outputs
                schedule.compute_inline(block)


def _tile(schedule: Any, sums: Any, result: Any, width: int, tiling: Tiling) -> None:
    """Keeps a tile's sums in registers, and applies bias and activation on their way to memory."""
    work = math.prod(_extents(schedule.get(sums)))
    shape = _extents(schedule.get(result))
    by_rows = tirx.IndexMap.from_func(lambda *index: (row_of(index, shape), index[-1]), len(shape))
    schedule.transform_block_layout(result, by_rows)
    pixel, channel = schedule.get_loops(result)
    pixel_tile, pixel = schedule.split(pixel, [None, tiling.height])
    channel_tile, channel = schedule.split(channel, [None, width])
    tiles = (channel_tile, pixel_tile) if tiling.weights_stay else (pixel_tile, channel_tile)
    schedule.reorder(*tiles, pixel, channel)
    schedule.compute_at(sums, tiles[1], preserve_unit_loops=True)
    schedule.vectorize(channel)

    row, column, *summed = schedule.get_loops(sums)[2:]
    schedule.reorder(*summed, row, column)
    schedule.unroll(row)
    schedule.vectorize(column)
    summed[-1:] = schedule.split(summed[-1], [None, tiling.unroll])
    schedule.unroll(summed[-1])
    if work >= WORTH_THREADS:
        enough = int(schedule.get(tiles[0]).extent) >= PARALLEL_TURNS
        schedule.parallel(tiles[0] if enough else schedule.fuse(*tiles))
    schedule.decompose_reduction(sums, summed[0])


def _spread(schedule: Any, block: Any, vectors: Vectors) -> None:
    """Schedules a block that is no product: its last axis goes across a vector, and its first ones across threads."""
    loops = schedule.get_loops(block)
    body = schedule.get(block)
    extents = _extents(body)
    free = [loop for loop, axis in zip(loops, body.iter_vars, strict=False) if axis.iter_type == tirx.IterVar.DataPar]
    if not free or len(loops) != len(extents) or 0 in extents:
        return
    summed = loops[len(free) :]
    with suppress(s_tir.ScheduleError):  # what has been done by then stands
        lanes = _divisor(extents[len(free) - 1], vectors.lanes * (4 if summed else 1))
        free[-1], lane = schedule.split(free[-1], [None, lanes])
        schedule.reorder(*summed, lane)
        schedule.vectorize(lane)
        if math.prod(extents) >= WORTH_THREADS:
            enough = (count for count in range(1, len(free)) if math.prod(extents[:count]) >= PARALLEL_TURNS)
            outer = next(enough, len(free))
            schedule.parallel(schedule.fuse(*free[:outer]))
        if summed:
            schedule.decompose_reduction(block, summed[0])


def _blocks(schedule: Any) -> list[Any]:
    return list(schedule.get_child_blocks(schedule.get_sblock("root")))


def _extents(block: Any) -> list[int]:
    """Returns the length of each of a block's axes, with 0 for one that is not known until the model runs."""
    return [int(axis.dom.extent) if isinstance(axis.dom.extent, tirx.IntImm) else 0 for axis in block.iter_vars]


def _divisor(number: int, most: int) -> int:
    """Returns the largest divisor of a number that is no greater than `most`."""
    return next(each for each in range(most, 0, -1) if number % each == 0)
