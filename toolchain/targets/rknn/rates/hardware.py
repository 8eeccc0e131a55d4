"""How the RK3588's NPU stores and multiplies, as its compiler's layer tables show it."""

import math
from dataclasses import replace

from toolchain.targets.rknn.rates.layer import Layer, Shape

ATOM_BYTES = 16  # each pixel's channels are stored in runs of this size, and the last run is padded
PIXELS_AT_ONCE = 16
INPUT_CHANNELS_AT_ONCE = 32
OUTPUT_BYTES_AT_ONCE = 32  # of one pixel: 32 channels in int8, and 16 in float16
DEPTHWISE_CHANNELS_AT_ONCE = 64
BYTES_PER_MEMORY_CYCLE = 23.65  # as the compiler reckons it
FEWEST_CYCLES = {1: 4, 2: 2}  # in which a dense convolution writes those bytes, by the size of a value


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
    """A layer table lists a depthwise convolution's weights as 1 x C x H x W."""
    return len(weights) == 4 and weights[0] == 1 and weights[1] == result[1] > 1


def convolution_cycles(weights: Shape, result: Shape, value_bytes: int) -> int:
    """Counts the cycles of a convolution, whose weights have the shape that a layer table gives them."""
    batch, channels, height, width = result
    pixels = batch * runs_of(height * width, PIXELS_AT_ONCE) * PIXELS_AT_ONCE
    taps = weights[2] * weights[3]
    if is_depthwise(weights, result):
        return pixels * taps * runs_of(channels, DEPTHWISE_CHANNELS_AT_ONCE)
    steps = max(taps * runs_of(weights[1], INPUT_CHANNELS_AT_ONCE), FEWEST_CYCLES[value_bytes])
    return pixels * steps * runs_of(channels * value_bytes, OUTPUT_BYTES_AT_ONCE)


def with_rk3588_cycles(layer: Layer) -> Layer:
    """Counts a convolution's cycles anew, so that a row of any chip's table suits rates for the RK3588's."""
    if not layer.op.startswith("Conv") or len(layer.inputs) < 2:
        return layer
    weights = layer.inputs[1]
    if len(weights) != 4 or len(layer.result) != 4:
        return layer
    if layer.op.startswith("ConvTranspose"):
        weights = (weights[1], weights[0], *weights[2:])
    return replace(layer, npu_cycles=convolution_cycles(weights, layer.result, layer.value_bytes))
