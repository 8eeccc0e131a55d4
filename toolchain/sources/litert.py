"""A TFLite source, run as its author runs it: in LiteRT."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.contract import Contract, Input
from toolchain.graphs.layout import TO_NCHW, TO_NHWC
from toolchain.sources.probe import Tensors
from toolchain.sources.shapes import Shapes

CONVOLVING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
MULTIPLYING = (*CONVOLVING, "TRANSPOSE_CONV", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")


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


def real_values(interpreter: Any, tensor: Mapping[str, Any]) -> Any:
    values, (scale, zero_point) = interpreter.get_tensor(tensor["index"]), tensor["quantization"]
    return (values.astype(np.float32) - zero_point) * np.float32(scale) if scale and _is_byte(tensor) else values


def is_full_integer(interpreter: Any) -> bool:
    """Its ends and its post-processing may still be in float."""
    tensors = {each["index"]: each for each in interpreter.get_tensor_details()}
    in_bytes = [(op["op_name"], _is_byte(tensors[op["outputs"][0]])) for op in _operators(interpreter)]
    return any(byte for _, byte in in_bytes) and all(byte for name, byte in in_bytes if name in MULTIPLYING)


def signature_of(interpreter: Any, sizes: Shapes, declared: Mapping[str, Sequence[int | None]]) -> dict[str, Any]:
    """What the import writes to signature.json, from the file alone."""
    tensors, operators = {each["index"]: each for each in interpreter.get_tensor_details()}, _operators(interpreter)
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    computed = {*(each["index"] for each in inputs), *(index for op in operators for index in op["outputs"])}
    shapes = {index: each["shape"].tolist() for index, each in tensors.items()}

    def described(tensor: Mapping[str, Any], *, is_real: bool) -> dict[str, Any]:
        dtype = "float32" if is_real else np.dtype(tensor["dtype"]).name
        return {"name": tensor["name"], "shape": shapes[tensor["index"]], "dtype": dtype}

    def described_input(tensor: Mapping[str, Any]) -> dict[str, Any]:
        shape = shapes[tensor["index"]]
        moved = len(shape) == 4 and sizes.layout != "nchw" and (shape[1] != 3 or shape[3] <= 4)
        return described(tensor, is_real=_is_byte(tensor)) | {
            "shape": [shape[axis] for axis in TO_NCHW] if moved else shape,
            "channels_last": moved,
            "source_shape": shape,
            "declared": declared[tensor["name"]],
        }

    return {
        "inputs": list(map(described_input, inputs)),
        "outputs": [described(each, is_real=_is_byte(each) and bool(each["quantization"][0])) for each in outputs],
        "operators": dict(sorted(Counter(op["op_name"] for op in operators).items())),
        "parameters": sum(math.prod(shape) for index, shape in shapes.items() if index not in computed),
        "macs": sum(
            math.prod(shapes[op["outputs"][0]][:-1]) * math.prod(shapes[op["inputs"][1]])
            for op in operators
            if op["op_name"] in CONVOLVING
        ),
        "quantized": True,
        "float_mac_share": 0.0,
        "preprocessing": next((_preprocessing(each) for each in inputs if _is_byte(each)), {}),
        "task": None,
    }


def _preprocessing(tensor: Mapping[str, Any]) -> dict[str, float]:
    """A model that takes bytes takes pixels, so its input's scale is its preprocessing."""
    scale, zero_point = tensor["quantization"]
    zero_pixel = zero_point - np.iinfo(tensor["dtype"]).min
    return {"scale": scale or 1.0, "mean": zero_pixel * (scale or 1.0), "std": 1.0}


def _stored(values: Any, spec: Input, tensor: Mapping[str, Any]) -> Any:
    values = values.transpose(TO_NHWC) if spec.channels_last else values
    if _is_byte(tensor) and values.dtype.kind == "f":
        (scale, zero_point), limits = tensor["quantization"], np.iinfo(tensor["dtype"])
        values = (np.rint(values / np.float32(scale or 1)) + zero_point).clip(limits.min, limits.max)
    return np.asarray(values, tensor["dtype"], order="C")


def _misleads_xnnpack(interpreter: Any) -> bool:
    """That delegate takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is."""
    zero_points = {each["index"]: each["quantization"][1] for each in interpreter.get_tensor_details()}
    return any(op["op_name"] == "BATCH_MATMUL" and zero_points[op["inputs"][1]] for op in _operators(interpreter))


def _operators(interpreter: Any) -> list[dict[str, Any]]:
    return [each for each in interpreter._get_ops_details() if len(each["outputs"])]


def _is_byte(tensor: Mapping[str, Any]) -> bool:
    return tensor["dtype"] in (np.uint8, np.int8)
