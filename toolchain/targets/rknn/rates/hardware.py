"""How Rockchip's NPUs store and multiply, as the compiler's layer tables show it."""

import math
from dataclasses import replace
from functools import lru_cache

from toolchain.targets.rknn.rates.layer import Layer, Shape
from toolchain.targets.rknn.speed import WIDE_BLOCK

ATOM_BYTES = 16  # each pixel's channels are stored in runs of this size, and the last run is padded
PIXELS_AT_ONCE = 16
INPUT_CHANNELS_AT_ONCE = 32
BYTES_PER_MEMORY_CYCLE = 23.65  # as the compiler reckons it
FEWEST_CYCLES = {1: 4, 2: 2}  # in which a dense convolution writes a block, by the size of a value
REMEMBERED_LAYERS = 8192  # the graphs of a search differ in few layers


def runs_of(count: int, length: int) -> int:
    """Counts the runs of a length that it takes to hold so many."""
    return -(-count // length)


def stored_bytes(shape: Shape, value_bytes: int) -> int:
    """Gives the size of an NCHW tensor in the NPU's memory."""
    return padded_bytes(shape, value_bytes, ATOM_BYTES)


def padded_bytes(shape: Shape, value_bytes: int, run_bytes: int) -> int:
    """Gives a tensor's size once each pixel's channels fill whole runs."""
    if len(shape) != 4:
        return math.prod(shape) * value_bytes
    batch, channels, height, width = shape
    return batch * height * width * runs_of(channels * value_bytes, run_bytes) * run_bytes


def is_depthwise(weights: Shape, result: Shape) -> bool:
    """Says whether these are a depthwise convolution's weights, which a layer table lists as 1 x C x H x W."""
    return len(weights) == 4 and weights[0] == 1 and weights[1] == result[1] > 1


def depthwise_channels(block_bytes: int) -> int:
    """Counts the channels that a depthwise convolution works on at once, in either precision."""
    return 2 * block_bytes


@lru_cache(maxsize=REMEMBERED_LAYERS)
def with_cycles(layer: Layer, block_bytes: int = WIDE_BLOCK) -> Layer:
    """Counts a convolution's cycles from its shapes, on an NPU that writes so many of a pixel's bytes at once.

    They are the RK3588's cycles, in which the rates are given: one of a narrower NPU counts as its share of one.
    """
    if not layer.op.startswith(("Conv", "exMatMul")) or len(layer.inputs) < 2:
        return layer
    data, weights = layer.inputs[:2]
    if not len(data) == len(weights) == len(layer.result) == 4:
        return layer
    batch, channels, height, width = layer.result
    pixels = batch * runs_of(height * width, PIXELS_AT_ONCE) * PIXELS_AT_ONCE
    taps = 1 if layer.op == "exMatMul" else weights[2] * weights[3]
    if is_depthwise(weights, layer.result):
        per_pixel = taps * runs_of(channels, depthwise_channels(block_bytes))
    else:
        per_block = max(taps * runs_of(data[1], INPUT_CHANNELS_AT_ONCE), FEWEST_CYCLES[layer.value_bytes])
        per_pixel = per_block * runs_of(channels * layer.value_bytes, block_bytes)
    npu_cycles = pixels * per_pixel * block_bytes // WIDE_BLOCK
    moved = 1024 * layer.read_kb + stored_bytes(layer.result, layer.value_bytes)
    cycles = max(npu_cycles, round(moved / BYTES_PER_MEMORY_CYCLE))
    return replace(layer, npu_cycles=npu_cycles, cycles=cycles, block_bytes=block_bytes)
