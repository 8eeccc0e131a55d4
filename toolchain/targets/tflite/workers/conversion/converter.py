"""Has TensorFlow convert the lowered graph, and names the node where it cannot."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from onnx import NodeProto

from toolchain.engine.worker import announce
from toolchain.errors import BuildError, abbreviate, summarise
from toolchain.onnx_graph.files import read_model
from toolchain.targets.tflite.requests import PLAIN, Convert, Scales
from toolchain.targets.tflite.workers.conversion.ends import describe_ends
from toolchain.targets.tflite.workers.conversion.finishing import finished
from toolchain.targets.tflite.workers.conversion.network import Network
from toolchain.targets.tflite.workers.flatbuffer import parse_tflite
from toolchain.targets.tflite.workers.readability import faults

MOST_SAMPLES = 32


class UnfitError(Exception):
    """The reason why some part of the graph gives no usable file."""


def convert(out: Path, request: Convert) -> str:
    """Writes model.tflite and ends.json."""
    announce("converting to TFLite")
    converter = Converter(request)
    try:
        content = converter.write(out, [each.name for each in converter.contract.outputs])
    except UnfitError as whole:
        node, why = converter.first_unfit(whole)
        ranges = "" if request.calibration else " If it lacks a range, name a `calibration` set."
        raise BuildError(
            f"The node {node.name!r} ({node.op_type}) cannot be converted to TFLite: {why}",
            f"Replace it, or `cut` the model before it to run the rest on the host.{ranges}",
        ) from None
    return f"{len(parse_tflite(content).operators)} operators, {len(content) / 1e6:.1f} MB"


class Converter:
    """A lowered graph, of which any tensors can be converted to a TFLite file."""

    def __init__(self, request: Convert) -> None:
        self.graph = read_model(request.model.onnx).graph
        self.contract = request.model.contract
        self.scales = Scales.load(request.model)
        self._samples = request.calibration
        self._ends = request.ends

    def write(self, out: Path, outputs: Sequence[str]) -> bytes:
        """Writes a model.tflite that gives these tensors, and its ends.json. Returns the model's bytes."""
        network = self._network(outputs)
        content = self._converted(network)
        (out / PLAIN).write_bytes(content)
        describe_ends(
            parse_tflite(content),
            self.contract,
            pixels={each.name for each in self.contract.inputs if each.picture},
            channels_last=network.moved,
            transposes=network.transposes,
        ).save(out)
        return content

    def first_unfit(self, whole: UnfitError) -> tuple[NodeProto, UnfitError]:
        """Finds the first node that cannot be converted, and why.

        This takes a bisection, since TensorFlow's messages name its own operators, if any.
        """
        nodes = list(self.graph.node)
        reasons = {len(nodes) - 1: whole}

        def fails(last: int) -> bool:
            announce(f"looking for the node that fails: trying up to {nodes[last].name}")
            tried = nodes[: last + 1]
            read = {name for node in tried for name in node.input}
            ends = [name for node in tried for name in node.output if name not in read]
            # A layer has no range of its own where it is fused with its ReLU.
            ends = [name for name in ends if name in self.scales.ranges or name not in self.scales.fused]
            try:
                if ends:
                    self._converted(self._network(ends))
            except UnfitError as error:
                reasons[last] = error
            return last in reasons

        first = bisect_left(range(len(nodes) - 1), True, key=fails)
        return nodes[first], reasons[first]

    def _network(self, outputs: Sequence[str]) -> Network:
        return Network(graph=self.graph, scales=self.scales, contract=self.contract, outputs=outputs)

    def _converted(self, network: Network) -> bytes:
        try:
            inputs = [each.name for each in self.contract.inputs]
            converted = self._through_tensorflow(network)
            content = finished(converted, inputs, network.outputs, network.transposed_grids)
            Interpreter(model_content=content).allocate_tensors()
        except Exception as error:  # TensorFlow and LiteRT raise whatever their passes and kernels do.
            raise UnfitError(summarise(error)) from None
        model = parse_tflite(content)
        if in_float := [op.name for op in model.operators if any("float" in each.dtype for each in op.outputs)]:
            raise UnfitError(f"{abbreviate(in_float)} would stay in float.")
        if fault := next(faults(model), None):
            raise UnfitError(f"{fault}.")
        return content

    def _through_tensorflow(self, network: Network) -> bytes:
        function = tf.function(network, autograph=False).get_concrete_function(*network.signature())
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.inference_input_type = tf.as_dtype(self._ends)
        converter.inference_output_type = tf.as_dtype(self._ends)
        # An Edge TPU's dense layer has one scale. Setting a name that TensorFlow has dropped would do nothing.
        assert hasattr(converter, "_experimental_disable_per_channel_quantization_for_dense_layers")
        converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        if (samples := self._samples) and network.lacks_ranges:
            converter.representative_dataset = lambda: islice(network.fed(samples), MOST_SAMPLES)
        return bytes(converter.convert())
