"""Where the window of a convolution or a pooling lies, and how TFLite must pad for that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.targets.tflite.workers.conversion.axes import channels_last
from toolchain.targets.tflite.workers.conversion.translation import Laid, Translation, shaped

Pads = list[tuple[int, int]]  # before and after the rows, and then the columns


class Window:
    """A sliding window over an NHWC tensor. One over a line becomes one over a single row."""

    def __init__(self, work: Translation, node: NodeProto, x: Laid, *, kernel: Sequence[int]) -> None:
        self._result = work.shape(node.output[0])
        self.kernel = as_2d(kernel)
        self.size = as_2d(x.shape[2:])
        self.new_size = as_2d(self._result[2:])
        self.strides = as_2d(attribute(node, "strides", []))
        self.dilations = as_2d(attribute(node, "dilations", []))
        batch, channels = x.shape[:2]
        self.tensor = shaped(x.arranged(channels_last(len(x.shape))).tensor, [batch, *self.size, channels])

        reach = (np.array(self.kernel) - 1) * self.dilations + 1
        covered = (np.array(self.new_size) - 1) * self.strides + reach
        lacking = np.maximum(covered - self.size, 0)
        before = _pads_before(node, lacking, axes=len(kernel))
        after = np.maximum(lacking - before, 0)
        self.pads: Pads = list(zip(before.tolist(), after.tolist(), strict=True))

        self.padding: str | None = None  # It stays None where TFLite's own padding would put the window elsewhere.
        size_with_same = np.ceil(np.divide(self.size, self.strides))
        if not np.any(self.pads):
            self.padding = "VALID"
        elif np.array_equal(size_with_same, self.new_size) and np.array_equal(before, lacking // 2):
            self.padding = "SAME"

    def padded(self) -> Any:
        """Returns the tensor with the zeros around it that TFLite's own padding would not add."""
        if self.padding:
            return self.tensor
        return tf.pad(self.tensor, [(0, 0), *self.pads, (0, 0)], constant_values=0)

    def counts(self, margins: Pads) -> Array:
        """Counts, for each place of the window, how many of its values lie in the tensor or in these margins."""
        along = []
        for axis, (before, after) in enumerate(margins):
            starts = np.arange(self.new_size[axis]) * self.strides[axis] - self.pads[axis][0]
            first = np.maximum(starts, -before)
            end = np.minimum(starts + self.kernel[axis], self.size[axis] + after)
            along.append(end - first)
        rows, columns = along
        return np.outer(rows, columns).clip(min=1)

    def result(self, tensor: Any) -> Laid:
        """Returns an NHWC result as the node's output."""
        order = channels_last(len(self._result))
        return Laid(shaped(tensor, [self._result[axis] for axis in order]), order)


def as_2d(sizes: Sequence[int], filler: int = 1) -> list[int]:
    """Extends the sizes of a line to those of an image with a single row."""
    return [filler] * (2 - len(sizes)) + list(sizes)


def _pads_before(node: NodeProto, lacking: Array, *, axes: int) -> Array:
    rule = attribute(node, "auto_pad")
    if rule == b"SAME_UPPER":
        return lacking // 2
    if rule == b"SAME_LOWER":
        return np.asarray((lacking + 1) // 2)
    return np.array(as_2d(attribute(node, "pads", [])[:axes], filler=0))
