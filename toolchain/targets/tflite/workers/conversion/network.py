"""The lowered graph in TensorFlow, channels last and with its ranges."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import GraphProto, NodeProto

from toolchain.board.arrays import Array
from toolchain.data.workers.feed import pixel_ranges
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.selection import keeps_range
from toolchain.records.contract import Contract, Input, nhwc
from toolchain.targets.tflite.requests import Scales
from toolchain.targets.tflite.workers.conversion.arithmetic import ARITHMETIC, channelwise
from toolchain.targets.tflite.workers.conversion.axes import channels_last, natural, same_in_memory
from toolchain.targets.tflite.workers.conversion.ends import takes_pixels
from toolchain.targets.tflite.workers.conversion.finishing import TransposedGrid
from toolchain.targets.tflite.workers.conversion.layers import LAYERS
from toolchain.targets.tflite.workers.conversion.movement import MOVEMENTS
from toolchain.targets.tflite.workers.conversion.pooling import POOLINGS
from toolchain.targets.tflite.workers.conversion.translation import Laid, Range, Translation, rounded

OPERATORS = LAYERS | POOLINGS | ARITHMETIC | MOVEMENTS
FIXED_RANGE = ("Sigmoid", "Tanh", "Softmax")  # TFLite prescribes their ranges.


def _only_moves(node: NodeProto) -> bool:
    return node.op_type in (*MOVEMENTS, "Identity") and node.op_type != "Concat"


class Network:
    """The graph as a function of TensorFlow tensors."""

    def __init__(self, graph: GraphProto, scales: Scales, contract: Contract, outputs: Sequence[str]) -> None:
        self.contract = contract
        self.outputs = outputs
        self._index = Index(graph)
        self._scales = scales
        needed = self._index.upstream(outputs)
        self._nodes = [node for node in graph.node if not needed.isdisjoint(node.output)]
        self._ranges: dict[str, Range] = {**pixel_ranges(contract), **scales.ranges}
        self.moved = {each.name for each in contract.inputs if self._is_channels_last(each)}  # to channels last
        self.transposes: dict[str, list[int]] = {}  # what gives each output the axes that the model had
        self.transposed_grids: list[TransposedGrid] = []

    @property
    def lacks_ranges(self) -> bool:
        """Whether the converter must measure some range itself. It keeps all those that it is given."""
        if any(each.name not in self._ranges for each in self.contract.inputs):
            return True
        results = (node.output[0] for node in self._nodes if node.op_type not in FIXED_RANGE)
        return any(name not in self._ranges and name not in self._scales.fused for name in results)

    def signature(self) -> list[Any]:
        """Returns the specs of the function's arguments."""
        return [
            tf.TensorSpec(nhwc(each.shape) if each.name in self.moved else each.shape, name=f"input_{position}")
            for position, each in enumerate(self.contract.inputs)
        ]

    def fed(self, samples: Path) -> Iterator[list[Array]]:
        """Yields each stored sample as the function's arguments."""
        for record in TensorFile(samples):
            yield [self._fed(each, record[each.name].astype(np.float32)) for each in self.contract.inputs]

    def __call__(self, *tensors: Any) -> list[Any]:
        work = Translation(index=self._index, ranges=self._ranges, scales=self._scales)
        for spec, tensor in zip(self.contract.inputs, tensors, strict=True):
            work.values[spec.name] = self._enter(spec, tensor)
        for node in self._nodes:
            read = next(name for name in node.input if name in work.values)
            results = OPERATORS[node.op_type](work, node, work.values[read])
            if isinstance(results, Laid):
                results = [results]
            for name, result in zip(node.output, results, strict=True):
                span = self._own_range(node, name, read)
                work.values[name] = result.holding(rounded(result.tensor, span)) if span else result
        self.transposed_grids = work.transposed_grids
        return [self._leave(name, work.values[name]) for name in self.outputs]

    def _own_range(self, node: NodeProto, name: str, read: str) -> Range | None:
        """Returns the range to round a node's result to, or None where the converter must choose it."""
        span = self._ranges.get(name)
        inherited = self._ranges.get(read)
        # A second rounding would only lose more, and the converter cannot then give a Concat the scale that it needs.
        if self._has_fixed_range(name):
            return None
        # With another range, the converter would round ahead of the move, and leave its input's other readers in float.
        inherits = inherited and keeps_range(node)
        if _only_moves(node) and (inherits or span == inherited):
            return None
        # An average is given its range where it is spelt, since TFLite's own can take none.
        if node.op_type == "AveragePool" and inherited:
            return None
        return span

    def _has_fixed_range(self, name: str) -> bool:
        """Says whether a tensor is the result of an operator whose range TFLite prescribes, however it was moved."""
        writer = self._index.producer.get(name)
        if writer is not None and _only_moves(writer) and keeps_range(writer):
            return self._has_fixed_range(writer.input[0])
        return writer is not None and writer.op_type in FIXED_RANGE

    def _is_channels_last(self, spec: Input) -> bool:
        convolved = any(node.op_type == "Conv" for node in self._index.consumers[spec.name])
        return len(spec.shape) == 4 and bool(spec.picture or spec.channels_last or convolved)

    def _fed(self, spec: Input, stored: Array) -> Array:
        if spec.picture is None:
            return stored.transpose(channels_last(4)) if spec.name in self.moved else stored
        low, high = self._entry_range(spec)
        return stored * np.float32((high - low) / 255) + np.float32(low)

    def _entry_range(self, spec: Input) -> Range:
        """Returns the range of the file's input, which takes pixels.

        Where those are the model's own grid, it needs no layer to normalise them.
        """
        low, high = self._ranges[spec.name]
        scale = (high - low) / 255
        return (low, high) if takes_pixels(spec, scale, round(-low / scale)) else (0, 255)

    def _enter(self, spec: Input, tensor: Any) -> Laid:
        """Returns an argument as the graph's input, normalised and rounded."""
        span = self._ranges.get(spec.name)
        if spec.picture and span and self._entry_range(spec) != tuple(span):
            factor = spec.scale / np.array(spec.std)
            offset = -np.array(spec.mean) / spec.std
            tensor = channelwise(rounded(tensor, (0, 255)), factor, offset)
        order = channels_last(4) if spec.name in self.moved else natural(len(spec.shape))
        return Laid(rounded(tensor, span) if span else tensor, order)

    def _leave(self, name: str, result: Laid) -> Any:
        """Returns an output as it lies, and notes the transpose that the host must then do."""
        order = natural(len(result.order))
        if same_in_memory(result.shape, result.order, order):
            return result.arranged(order).tensor
        self.transposes[name] = [result.position(axis) for axis in order]
        return result.tensor
