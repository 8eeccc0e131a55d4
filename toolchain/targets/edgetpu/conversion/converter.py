"""Builds the lowered graph in TensorFlow, channels last and with its ranges, and has TensorFlow convert that."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import GraphProto, NodeProto
from tensorflow.lite.tools import flatbuffer_utils

from toolchain.contract import Contract, Input, nhwc
from toolchain.data.feed import pixel_ranges
from toolchain.data.records import Array, Records
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import announce, gist
from toolchain.errors import BuildError, some
from toolchain.graphs.index import Index
from toolchain.targets.edgetpu.conversion.arithmetic import ARITHMETIC, channelwise
from toolchain.targets.edgetpu.conversion.axes import channels_last, natural, same_in_memory
from toolchain.targets.edgetpu.conversion.ends import describe_ends, takes_pixels
from toolchain.targets.edgetpu.conversion.layers import LAYERS
from toolchain.targets.edgetpu.conversion.movement import MOVEMENTS
from toolchain.targets.edgetpu.conversion.translation import Laid, Range, Translation, rounded
from toolchain.targets.edgetpu.files.tflite import parse_tflite

OPERATORS = LAYERS | ARITHMETIC | MOVEMENTS
FIXED_RANGE = ("Sigmoid", "Tanh", "Softmax")  # TFLite prescribes theirs
MOST_SAMPLES = 32


def convert(out: Path, model: Mapping[str, Path], samples: Path | None, ends: str) -> str:
    announce("converting to TFLite")
    graph = onnx.load_model_from_string(model["model.onnx"].read_bytes()).graph
    network = Network(graph, read_json(model["ranges.json"]), Contract.read(model["contract.json"]))
    function = tf.function(network, autograph=False).get_concrete_function(*network.signature())
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.inference_input_type = converter.inference_output_type = tf.as_dtype(ends)
    converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    if samples and network.unscaled:
        converter.representative_dataset = lambda: islice(network.fed(samples), MOST_SAMPLES)
    try:
        content = _named(converter.convert(), network.contract)
    except Exception as error:  # it raises whatever its passes do
        raise BuildError(f"TensorFlow cannot convert the model: {gist(error)}", "`cut` it before that node.") from None

    converted = parse_tflite(content)
    if in_float := [op.name for op in converted.operators if any("float" in each.dtype for each in op.outputs)]:
        raise BuildError(
            f"These operators would stay in float, which the Edge TPU lacks: {some(in_float)}.",
            "`cut` the model before them." if samples else "Name a `calibration` set, from which they get ranges.",
        )
    (out / "model.tflite").write_bytes(content)
    pixels = {each.name for each in network.contract.inputs if each.picture}
    write_json(out / "ends.json", describe_ends(converted, network.contract, pixels, network.moved, network.transposes))
    return f"{len(converted.operators)} operators, {len(content) / 1e6:.1f} MB"


class Network:
    """The graph as a function of TensorFlow tensors."""

    def __init__(self, graph: GraphProto, ranges: Mapping[str, Range], contract: Contract) -> None:
        self.contract, self._graph, self._index = contract, graph, Index(graph)
        self._ranges = {**pixel_ranges(contract), **ranges}
        self.moved = {each.name for each in contract.inputs if self._is_channels_last(each)}
        self.transposes: dict[str, list[int]] = {}  # what gives each output the axes that the model had

    @property
    def unscaled(self) -> bool:
        """Whether the converter must measure some range itself. It keeps all those that it is given."""
        return any(
            node.output[0] not in self._ranges
            and node.op_type not in FIXED_RANGE
            and not self._is_fused(node.output[0])
            for node in self._graph.node
        ) or any(each.name not in self._ranges for each in self.contract.inputs)

    def signature(self) -> list[Any]:
        return [
            tf.TensorSpec(nhwc(each.shape) if each.name in self.moved else each.shape, name=f"input_{position}")
            for position, each in enumerate(self.contract.inputs)
        ]

    def fed(self, samples: Path) -> Iterator[list[Array]]:
        for record in Records(samples):
            yield [self._fed(each, record[each.name].astype(np.float32)) for each in self.contract.inputs]

    def __call__(self, *tensors: Any) -> list[Any]:
        work = Translation(self._index, self._ranges)
        for spec, tensor in zip(self.contract.inputs, tensors, strict=True):
            work.values[spec.name] = self._enter(spec, tensor)
        for node in self._graph.node:
            read = next(name for name in node.input if name in work.values)
            results = OPERATORS[node.op_type](work, node, work.values[read])
            for name, result in zip(node.output, results if isinstance(results, list) else [results], strict=True):
                span = self._own_range(node, name, read)
                work.values[name] = result.holding(rounded(result.tensor, span)) if span else result
        return [self._leave(each.name, work.values[each.name]) for each in self.contract.outputs]

    def _own_range(self, node: NodeProto, name: str, read: str) -> Range | None:
        span, inherited = self._ranges.get(name), self._ranges.get(read)
        only_moves = node.op_type in (*MOVEMENTS, "Identity") and node.op_type != "Concat" and span == inherited
        # TFLite's average has its input's scale. Given a narrower one, it would clip its input to that.
        if only_moves or node.op_type in FIXED_RANGE or (node.op_type == "AveragePool" and inherited):
            return None
        return span

    def _is_fused(self, name: str) -> bool:
        reader = self._index.only_consumer(name)
        fusing = self._index.producer[name].op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul", "Add")
        return fusing and reader is not None and reader.op_type in ("Relu", "Clip")

    def _is_channels_last(self, spec: Input) -> bool:
        convolved = any(node.op_type == "Conv" for node in self._index.consumers[spec.name])
        return len(spec.shape) == 4 and bool(spec.picture or spec.channels_last or convolved)

    def _fed(self, spec: Input, stored: Array) -> Array:
        if spec.picture is None:
            return stored.transpose(channels_last(4)) if spec.name in self.moved else stored
        low, high = self._entry_range(spec)
        return stored * np.float32((high - low) / 255) + np.float32(low)

    def _entry_range(self, spec: Input) -> Range:
        """The file takes pixels. Where they are the model's own grid, it needs no layer to normalise them."""
        low, high = self._ranges[spec.name]
        scale = (high - low) / 255
        return (low, high) if takes_pixels(spec, scale, round(-low / scale)) else (0, 255)

    def _enter(self, spec: Input, tensor: Any) -> Laid:
        span = self._ranges.get(spec.name)
        if spec.picture and span and self._entry_range(spec) != tuple(span):
            factor, offset = spec.scale / np.array(spec.std), -np.array(spec.mean) / spec.std
            tensor = channelwise(rounded(tensor, (0, 255)), factor, offset)
        order = channels_last(4) if spec.name in self.moved else natural(len(spec.shape))
        return Laid(rounded(tensor, span) if span else tensor, order)

    def _leave(self, name: str, result: Laid) -> Any:
        order = natural(len(result.order))
        if same_in_memory(result.shape, result.order, order):
            return result.arranged(order).tensor
        self.transposes[name] = [result.position(axis) for axis in order]
        return result.tensor


def _named(content: bytes, contract: Contract) -> bytes:
    """The converter numbers the inputs and outputs, and may reorder them. This restores their names and order."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    graph = model.subgraphs[0]

    def restored(indexes: Sequence[int], names: Sequence[str]) -> list[int]:
        ordered = sorted(indexes, key=lambda index: int(graph.tensors[index].name.partition(b"_")[2] or 0))
        for index, name in zip(ordered, names, strict=True):
            graph.tensors[index].name = name.encode()
        return ordered

    graph.inputs = restored(graph.inputs, [each.name for each in contract.inputs])
    graph.outputs = restored(graph.outputs, [each.name for each in contract.outputs])
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
