"""A TFLite source, run as its author runs it: in LiteRT."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.layout import TO_NCHW, TO_NHWC
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.source import Declared, Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.boundaries import Affine

CONVOLVING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
MULTIPLYING = (*CONVOLVING, "TRANSPOSE_CONV", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")


Details = Mapping[str, Any]  # LiteRT's own account of a tensor or an operator


class TfliteModel:
    """Takes and gives the real values that the imported graph does."""

    def __init__(self, path: Path, contract: Contract) -> None:
        self._interpreter = Interpreter(model_content=path.read_bytes())
        if _misleads_xnnpack(self._interpreter):
            plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            self._interpreter = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=plain)
        specs = {each.name: each for each in contract.inputs}
        self._inputs = [(specs[each["name"]], each) for each in self._interpreter.get_input_details()]
        for spec, tensor in self._inputs:
            self._interpreter.resize_tensor_input(tensor["index"], spec.source_shape)
        self._interpreter.allocate_tensors()
        self._outputs = self._interpreter.get_output_details()
        self.outputs: list[str] = [each["name"] for each in self._outputs]

    def __call__(self, feed: Tensors) -> Tensors:
        self._interpreter.reset_all_variables()  # or an LSTM would remember the last sample
        for spec, tensor in self._inputs:
            self._interpreter.set_tensor(tensor["index"], _stored(feed[spec.name], spec, tensor))
        self._interpreter.invoke()
        return {each["name"]: real_values(self._interpreter, each) for each in self._outputs}


def real_values(interpreter: Any, tensor: Details) -> Any:
    values = interpreter.get_tensor(tensor["index"])
    scale, zero_point = tensor["quantization"]
    return (values.astype(np.float32) - zero_point) * np.float32(scale) if scale and _is_byte(tensor) else values


def is_full_integer(interpreter: Any) -> bool:
    """Its ends and its post-processing may still be in float."""
    tensors = {each["index"]: each for each in interpreter.get_tensor_details()}
    in_bytes = [(op["op_name"], _is_byte(tensors[op["outputs"][0]])) for op in _operators(interpreter)]
    return any(byte for _, byte in in_bytes) and all(byte for name, byte in in_bytes if name in MULTIPLYING)


def signature_of(interpreter: Any, sizes: Shapes, declared: Mapping[str, Declared | None]) -> Signature:
    """What the import gives, from the file alone."""
    operators = _operators(interpreter)
    inputs = interpreter.get_input_details()
    computed = {*(each["index"] for each in inputs), *(index for op in operators for index in op["outputs"])}
    shapes = {each["index"]: each["shape"].tolist() for each in interpreter.get_tensor_details()}

    def described_input(tensor: Details) -> SourceInput:
        name = tensor["name"]
        shape = shapes[tensor["index"]]
        moved = len(shape) == 4 and sizes.layout != "nchw" and (shape[1] != 3 or shape[3] <= 4)
        dtype = "float32" if _is_byte(tensor) else np.dtype(tensor["dtype"]).name
        return SourceInput(name, [shape[at] for at in TO_NCHW] if moved else shape, dtype, moved, shape, declared[name])

    def described_output(tensor: Details) -> Output:
        dtype = "float32" if _is_byte(tensor) and tensor["quantization"][0] else np.dtype(tensor["dtype"]).name
        return Output(tensor["name"], shapes[tensor["index"]], dtype)

    convolving = [op for op in operators if op["op_name"] in CONVOLVING]
    return Signature(
        list(map(described_input, inputs)),
        list(map(described_output, interpreter.get_output_details())),
        operators=dict(Counter(sorted(op["op_name"] for op in operators))),
        parameters=sum(math.prod(shape) for index, shape in shapes.items() if index not in computed),
        macs=sum(math.prod(shapes[op["outputs"][0]][:-1]) * math.prod(shapes[op["inputs"][1]]) for op in convolving),
        quantized=True,
        float_mac_share=0.0,
        preprocessing=next((_preprocessing(each) for each in inputs if _is_byte(each)), Preprocessing()),
    )


def _preprocessing(tensor: Details) -> Preprocessing:
    scale, zero_point = tensor["quantization"]
    return Affine(scale or 1.0, zero_point - np.iinfo(tensor["dtype"]).min).as_preprocessing


def _stored(values: Any, spec: Input, tensor: Details) -> Any:
    values = values.transpose(TO_NHWC) if spec.channels_last else values
    if _is_byte(tensor) and values.dtype.kind == "f":
        scale, zero_point = tensor["quantization"]
        limits = np.iinfo(tensor["dtype"])
        values = (np.rint(values / np.float32(scale or 1)) + zero_point).clip(limits.min, limits.max)
    return np.asarray(values, tensor["dtype"], order="C")


def _misleads_xnnpack(interpreter: Any) -> bool:
    """That delegate takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is."""
    zero_points = {each["index"]: each["quantization"][1] for each in interpreter.get_tensor_details()}
    return any(op["op_name"] == "BATCH_MATMUL" and zero_points[op["inputs"][1]] for op in _operators(interpreter))


def _operators(interpreter: Any) -> list[Details]:
    return [each for each in interpreter._get_ops_details() if len(each["outputs"])]


def _is_byte(tensor: Details) -> bool:
    return tensor["dtype"] in (np.uint8, np.int8)
