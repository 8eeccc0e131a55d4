"""The state of one ONNX graph's translation into TensorFlow operations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index
from toolchain.targets.tflite.requests import LARGEST_WEIGHT, Scales
from toolchain.targets.tflite.workers.conversion.axes import (
    Order,
    channels_last,
    natural,
    plan_reshape,
    same_in_memory,
    with_rank,
)
from toolchain.targets.tflite.workers.conversion.finishing import TransposedGrid
from toolchain.targets.tflite.workers.conversion.sampling import runs_of

Range = Sequence[float]


@dataclass(frozen=True)
class Laid:
    """A TensorFlow tensor that stands for an ONNX one, whose axes lie in `order`."""

    tensor: Any
    order: Order

    @property
    def shape(self) -> list[int]:
        """The ONNX tensor's shape."""
        return [int(self.tensor.shape[self.order.index(axis)]) for axis in range(len(self.order))]

    def position(self, axis: int) -> int:
        """Returns where an ONNX axis lies in the TensorFlow tensor."""
        return self.order.index(axis % len(self.order))

    def holding(self, tensor: Any) -> "Laid":
        """Returns another tensor whose axes lie as this one's do."""
        return Laid(tensor, self.order)

    def arranged(self, order: Order) -> "Laid":
        """Returns the same ONNX tensor with its axes in this order."""
        if same_in_memory(self.shape, self.order, order):
            return Laid(shaped(self.tensor, [self.shape[axis] for axis in order]), order)
        return Laid(tf.transpose(self.tensor, [self.order.index(axis) for axis in order]), order)

    def reshaped(self, shape: Sequence[int]) -> "Laid":
        """Returns the result of an ONNX Reshape, in whichever order moves the least."""
        needed, order = plan_reshape(self.shape, self.order, shape)
        return Laid(shaped(self.arranged(needed).tensor, [shape[axis] for axis in order]), order)


class Translation:
    """The graph, and the TensorFlow tensors that have been made of it so far."""

    def __init__(self, *, index: Index, ranges: Mapping[str, Range], scales: Scales) -> None:
        self.index = index
        self.ranges = ranges
        self._scales = scales
        self.transposed_grids: list[TransposedGrid] = []
        self.values: dict[str, Laid] = {}
        # A flattened tensor may stay as it lay. This gives the ONNX position of each of its values.
        self.shuffles: dict[str, Array] = {}

    def shape(self, name: str) -> list[int]:
        return [size or 1 for size in self.index.shape(name)]

    def constant(self, node: NodeProto, position: int, default: Any = None) -> Any:
        """Returns a node's input if it is a constant, and else the default."""
        found = self.index.constant(node.input[position]) if position < len(node.input) else None
        return default if found is None else found

    def aligned(self, names: Sequence[str], rank: int) -> tuple[list[Any], Order]:
        """Returns operands at one rank and in one order of axes, and that order.

        It is the order of the largest operand that is computed. Among equals, channels last is preferred.
        """
        computed = {}
        for name in names:
            if operand := self.values.get(name):
                lacks_axes = len(operand.order) < rank
                computed[name] = operand.reshaped(with_rank(operand.shape, rank)) if lacks_axes else operand
        order = max(computed.values(), key=lambda each: (np.prod(each.shape), each.order == channels_last(rank))).order

        tensors = []
        for name in names:
            if name in computed:
                tensors.append(computed[name].arranged(order).tensor)
            else:
                tensors.append(laid_constant(self.index.constant(name), order))
        return tensors, order

    def rounded_as(self, tensor: Any, name: str) -> Any:
        """Gives a part of what makes `name` that tensor's range, or the range after the ReLU that it is fused with."""
        if name not in self.ranges and name in self._scales.fused:
            name = self.index.consumers[name][0].output[0]
        return rounded(tensor, self.ranges[name]) if name in self.ranges else tensor

    def weight_scales(self, node: NodeProto, channels: int) -> Array | None:
        """Gives the scale of each output channel of a layer, or None if the converter finds those by itself."""
        scales = self._scales.weights.get(node.input[1])
        return None if scales is None else np.broadcast_to(np.array(scales, np.float32), channels)


class Translator(Protocol):
    def __call__(self, work: Translation, node: NodeProto, x: Laid, /) -> Laid | list[Laid]:
        """Spells one node in TensorFlow, and returns its outputs. `x` is its first input that is no constant."""


def rounded(tensor: Any, span: Range) -> Any:
    """Tells the converter a tensor's range. It leaves no operator behind."""
    return tf.quantization.fake_quant_with_min_max_vars(tensor, *span)


def on_grid(filters: Array, scales: Array | None) -> Any:
    """Tells the converter the scale of each channel of some weights, along their last axis."""
    if scales is None:
        return filters
    largest = LARGEST_WEIGHT * scales
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(filters, -largest, largest, narrow_range=True)


def gathered(tensor: Any, position: int, picked: Sequence[int] | Array) -> Any:
    """Picks values along an axis as slices that are joined again, which an Edge TPU has operators for."""
    sizes = list(tensor.shape)

    def part(run: range) -> Any:
        starts = [run.start if axis == position else 0 for axis in range(len(sizes))]
        return tf.slice(tensor, starts, [*sizes[:position], len(run), *sizes[position + 1 :]])

    parts = [tensor if len(run) == sizes[position] else part(run) for run in runs_of(picked)]
    return tf.concat(parts, position) if len(parts) > 1 else parts[0]


def bordered(tensor: Any, amounts: Sequence[Sequence[int]], mode: Literal["edge", "reflect", "wrap"]) -> Any:
    """Pads a tensor with its own values."""
    for position, (before, after) in enumerate(amounts):
        tensor = gathered(tensor, position, np.pad(np.arange(tensor.shape[position]), (before, after), mode))
    return tensor


def shaped(tensor: Any, shape: Sequence[int]) -> Any:
    return tensor if list(tensor.shape) == list(shape) else tf.reshape(tensor, shape)


def laid_constant(values: Any, order: Order) -> Array:
    """Arranges a constant to broadcast against a tensor in that order."""
    array = np.asarray(values, np.float32)
    array = array.reshape(with_rank(array.shape, len(order)))
    return array if order == natural(len(order)) else array.transpose(order)
