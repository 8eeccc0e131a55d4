"""Runs and describes a TFLite source as its author does: in LiteRT."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.layout import TO_NCHW, TO_NHWC
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.source import Hints, Preprocessing, Signature, SourceInput
from toolchain.sources.metadata import leading_classes
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.boundaries import Affine
from toolchain.sources.workers.state import state_of

CONVOLVING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
MULTIPLYING = (*CONVOLVING, "TRANSPOSE_CONV", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")

Details = Mapping[str, Any]  # LiteRT's own account of a tensor or an operator


class TfliteModel:
    """A TFLite source that takes and gives the real values that the imported graph does."""

    def __init__(self, path: Path, contract: Contract) -> None:
        content = path.read_bytes()
        self._interpreter = Interpreter(model_content=content)
        if _misleads_xnnpack(self._interpreter):
            self._interpreter = plain_interpreter(content)
        specs = {each.name: each for each in contract.inputs}
        self._inputs = [(specs[tensor["name"]], tensor) for tensor in self._interpreter.get_input_details()]
        for spec, tensor in self._inputs:
            self._interpreter.resize_tensor_input(tensor["index"], spec.source_shape)
        self._interpreter.allocate_tensors()
        self._outputs = self._interpreter.get_output_details()
        self.outputs: list[str] = [tensor["name"] for tensor in self._outputs]

    def __call__(self, feed: Tensors) -> Tensors:
        self._interpreter.reset_all_variables()  # Otherwise an LSTM would remember the last sample.
        for spec, tensor in self._inputs:
            self._interpreter.set_tensor(tensor["index"], _stored_values(feed[spec.name], spec, tensor))
        self._interpreter.invoke()
        return {tensor["name"]: _real_values(self._interpreter, tensor) for tensor in self._outputs}


def plain_interpreter(content: bytes, *, keep_tensors: bool = False) -> Interpreter:
    """Returns an interpreter without the XNNPACK delegate. With `keep_tensors`, inner tensors can be read."""
    return Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=keep_tensors,
    )


def operators_of(interpreter: Interpreter) -> list[Details]:
    """Returns the operators that give a result."""
    return [operator for operator in interpreter._get_ops_details() if len(operator["outputs"])]


def is_full_integer(interpreter: Interpreter) -> bool:
    """Says whether every layer computes in bytes. The model's ends and its post-processing may still be in float."""
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    has_bytes = False
    for operator in operators_of(interpreter):
        if _is_byte(tensors[operator["outputs"][0]]):
            has_bytes = True
        elif operator["op_name"] in MULTIPLYING:
            return False
    return has_bytes


def signature_of(interpreter: Interpreter, shapes: Shapes, hints: Hints) -> Signature:
    """Returns the signature that an import would give, from the file alone."""
    operators = operators_of(interpreter)
    inputs = interpreter.get_input_details()
    tensor_shapes = {tensor["index"]: tensor["shape"].tolist() for tensor in interpreter.get_tensor_details()}
    computed = {tensor["index"] for tensor in inputs}
    macs = 0
    for operator in operators:
        computed.update(operator["outputs"])
        if operator["op_name"] in CONVOLVING:
            positions = math.prod(tensor_shapes[operator["outputs"][0]][:-1])
            weights = math.prod(tensor_shapes[operator["inputs"][1]])
            macs += positions * weights

    byte_inputs = [tensor for tensor in inputs if _is_byte(tensor) and tensor["name"] not in hints.states]
    return Signature(
        inputs=[_describe_input(tensor, shapes, hints) for tensor in inputs],
        outputs=[_describe_output(tensor) for tensor in interpreter.get_output_details()],
        operators=dict(Counter(sorted(operator["op_name"] for operator in operators))),
        parameters=sum(math.prod(shape) for index, shape in tensor_shapes.items() if index not in computed),
        macs=macs,
        quantized=True,
        float_mac_share=0.0,
        preprocessing=_preprocessing(byte_inputs[0]) if byte_inputs else Preprocessing(),
        task=hints.metadata.task if hints.metadata else None,
        classes=leading_classes(hints.metadata),
        metadata=hints.metadata,
    )


def _describe_input(tensor: Details, shapes: Shapes, hints: Hints) -> SourceInput:
    shape = tensor["shape"].tolist()
    state = state_of(tensor["name"], shapes, hints)
    channels_last = False
    if len(shape) == 4 and shapes.layout != "nchw" and not state and not shapes.is_fed_as_it_is(tensor["name"]):
        looks_channels_first = shape[1] == 3 and shape[3] > 4
        channels_last = not looks_channels_first
    return SourceInput(
        name=tensor["name"],
        shape=[shape[axis] for axis in TO_NCHW] if channels_last else shape,
        dtype="float32" if _is_byte(tensor) else np.dtype(tensor["dtype"]).name,
        channels_last=channels_last,
        source_shape=shape,
        declared=hints.declared[tensor["name"]],
        state=state,
    )


def _describe_output(tensor: Details) -> Output:
    dtype = "float32" if _is_quantized(tensor) else np.dtype(tensor["dtype"]).name
    return Output(name=tensor["name"], shape=tensor["shape"].tolist(), dtype=dtype)


def _preprocessing(tensor: Details) -> Preprocessing:
    scale, zero_point = tensor["quantization"]
    lowest = np.iinfo(tensor["dtype"]).min
    return Affine(scale=scale or 1.0, zero_point=zero_point - lowest).as_preprocessing


def _stored_values(values: Array, spec: Input, tensor: Details) -> Array:
    """Returns real values in the layout and type of an input tensor."""
    if spec.channels_last:
        values = values.transpose(TO_NHWC)
    if _is_byte(tensor) and values.dtype.kind == "f":
        scale, zero_point = tensor["quantization"]
        limits = np.iinfo(tensor["dtype"])
        steps = np.rint(values / np.float32(scale or 1))
        values = (steps + zero_point).clip(limits.min, limits.max)
    return np.asarray(values, tensor["dtype"], order="C")


def _real_values(interpreter: Interpreter, tensor: Details) -> Array:
    values: Array = interpreter.get_tensor(tensor["index"])
    if not _is_quantized(tensor):
        return values
    scale, zero_point = tensor["quantization"]
    return np.asarray((values.astype(np.float32) - zero_point) * np.float32(scale))


def _misleads_xnnpack(interpreter: Interpreter) -> bool:
    """Says whether a BATCH_MATMUL's right side has a zero point, which that delegate would take for 0."""
    zero_points = {tensor["index"]: tensor["quantization"][1] for tensor in interpreter.get_tensor_details()}
    products = [operator for operator in operators_of(interpreter) if operator["op_name"] == "BATCH_MATMUL"]
    return any(zero_points[product["inputs"][1]] for product in products)


def _is_byte(tensor: Details) -> bool:
    return tensor["dtype"] in (np.uint8, np.int8)


def _is_quantized(tensor: Details) -> bool:
    scale, _ = tensor["quantization"]
    return _is_byte(tensor) and scale != 0
