"""Runs the parts of a model that are left to the host with numpy, from a list of steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import softmax
from toolchain.board.hints import TypedDict
from toolchain.board.signal_steps import convolve, dft, stft

TYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 11: "float64"}  # by ONNX's numbers


class Constant(TypedDict):
    dtype: str
    shape: list[int]
    values: list[float]


class Step(TypedDict):
    op: str  # ONNX's operator
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Steps(TypedDict):
    schema: int
    constants: dict[str, Constant]
    steps: list[Step]
    outputs: list[str]


class Tail:
    """The end of a model, which takes the compiled file's outputs by name and gives the final ones."""

    def __init__(self, written: Steps) -> None:
        self._steps = written["steps"]
        self._outputs = written["outputs"]
        self._constants = {
            name: np.array(each["values"], each["dtype"]).reshape(each["shape"])
            for name, each in written["constants"].items()
        }

    def __call__(self, given: Tensors) -> Tensors:
        values = {**self._constants, **given}
        for step in self._steps:
            operands = [values.get(name) for name in step["inputs"]]  # None for one that is left out
            with np.errstate(all="ignore"):
                found = OPERATORS[step["op"]](*operands, **step["attributes"])
            results = found if isinstance(found, list) else [found]
            values.update(zip(step["outputs"], map(np.asarray, results)))
        return {name: values[name] for name in self._outputs}


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    window = [slice(None)] * x.ndim
    sliced_axes = range(len(starts)) if axes is None else axes
    for at, axis in enumerate(sliced_axes):
        step = None if steps is None else int(steps[at])
        window[axis] = slice(int(starts[at]), int(ends[at]), step)
    return x[tuple(window)]


def _split(x: Array, sizes: Array | None = None, axis: int = 0, num_outputs: int = 1) -> list[Array]:
    if sizes is not None:
        return np.split(x, np.cumsum(sizes)[:-1], axis)
    size = math.ceil(x.shape[axis] / num_outputs)
    return np.split(x, size * np.arange(1, num_outputs), axis)


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    if allowzero:
        return x.reshape(shape)
    return x.reshape([length or x.shape[at] for at, length in enumerate(shape)])


def _argmax(x: Array, axis: int = 0, keepdims: int = 1, **_: int) -> Array:
    best = np.asarray(x.argmax(axis))
    return np.expand_dims(best, axis) if keepdims else best


def _unsqueeze(x: Array, axes: Array) -> Array:
    return reduce(np.expand_dims, sorted(axes % (x.ndim + len(axes))), x)


def _reducing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a Reduce operator. Its axes are an operand or an attribute, depending on the opset."""

    def reduced(x: Array, given: Array | None = None, axes: Any = None, keepdims: int = 1, **_: int) -> Any:
        chosen = axes if given is None else given
        return function(x, axis=None if chosen is None else tuple(chosen), keepdims=bool(keepdims))

    return reduced


def _gemm(a: Array, b: Array, c: Array | None = None, **settings: float) -> Array:
    left = a.T if settings.get("transA") else a
    right = b.T if settings.get("transB") else b
    product = left @ right * np.float32(settings.get("alpha", 1))
    return np.asarray(product if c is None else product + c * np.float32(settings.get("beta", 1)))


def _sum_of_squares(x: Array, **how: Any) -> Any:
    return np.square(x).sum(**how)


def _length(x: Array, **how: Any) -> Any:
    return np.sqrt(_sum_of_squares(x, **how))


def _top(x: Array, k: Array, axis: int = -1, largest: int = 1, **_: int) -> list[Array]:
    order = np.argsort(-x if largest else x, axis, kind="stable").take(range(int(k.item())), axis)
    return [np.take_along_axis(x, order, axis), order]


def _scatter(x: Array, places: Array, values: Array, **_: str) -> Array:
    changed = x.copy()
    changed[tuple(np.moveaxis(places, -1, 0))] = values
    return changed


def _pad(x: Array, pads: Array, value: Array | None = None, mode: Any = "constant") -> Array:
    amounts = pads.reshape(2, -1).T
    if mode == "constant":
        return np.pad(x, amounts, "constant", constant_values=0 if value is None else value)
    return np.pad(x, amounts, mode)


def _suppress(boxes: Array, scores: Array, most: Array, overlap: Array, least: Any = -np.inf, **_: int) -> Array:
    kept = []
    for image, label in np.ndindex(*scores.shape[:2]):
        near, far = np.sort(boxes[image].reshape(-1, 2, 2), 1).transpose(1, 0, 2)
        order = np.argsort(-scores[image, label], kind="stable")
        areas = (far - near).prod(1)
        order = order[scores[image, label, order] > least]
        count = 0
        while len(order) and count < most:
            best = order[0]
            order = order[1:]
            count += 1
            kept.append((image, label, best))
            shared = (np.minimum(far[best], far[order]) - np.maximum(near[best], near[order])).clip(min=0).prod(1)
            order = order[shared <= overlap * (areas[best] + areas[order] - shared)]
    return np.array(kept, np.int64).reshape(-1, 3)


def _along(values: Array, axis: int, ndim: int) -> Array:
    """Shapes a scale or a zero point, of which there may be one for each channel, to fit a tensor."""
    if values.size == 1:
        return values.reshape(())
    return values.reshape([-1 if at == axis % ndim else 1 for at in range(ndim)])


def _quantize(x: Array, scale: Array, zero_point: Array | None = None, axis: int = 1, **_: int) -> Array:
    zero_point = np.zeros((), np.uint8) if zero_point is None else zero_point
    limits = np.iinfo(zero_point.dtype)
    steps = np.asarray(x / _along(scale, axis, x.ndim))
    np.rint(steps, out=steps)
    steps += _along(zero_point, axis, x.ndim).astype(steps.dtype)
    np.clip(steps, limits.min, limits.max, out=steps)
    return steps.astype(zero_point.dtype)


def _dequantize(x: Array, scale: Array, zero_point: Array | None = None, axis: int = 1) -> Array:
    steps = x.astype(np.float32)
    if zero_point is not None:
        steps -= _along(zero_point, axis, x.ndim).astype(np.float32)
    steps *= _along(scale, axis, x.ndim)
    return steps


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "ArgMax": _argmax,
    "Cast": lambda x, to, **_: x.astype(TYPES[to]),
    "Clip": lambda x, low=None, high=None: x.clip(low, high),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": lambda shape, value: np.full(shape, value["values"][0], value["dtype"]),
    "Conv": convolve,
    "Cos": np.cos,
    "DFT": dft,
    "DequantizeLinear": _dequantize,
    "Div": lambda a, b: (a / b).astype(a.dtype),
    "Equal": np.equal,
    "Exp": np.exp,
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Flatten": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), int(np.prod(x.shape[axis:]))),
    "Floor": np.floor,
    "Gather": lambda x, places, axis=0: x.take(places, axis),
    "GatherElements": lambda x, places, axis=0: np.take_along_axis(x, places, axis),
    "GatherND": lambda x, places, **_: x[tuple(np.moveaxis(places, -1, 0))],
    "Gemm": _gemm,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Identity": lambda x: x,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "LogSoftmax": lambda x, axis=-1: np.log(softmax(x, axis)),
    "MatMul": np.matmul,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else a % b,
    "Mul": np.multiply,
    "Neg": np.negative,
    "NonMaxSuppression": _suppress,
    "NonZero": lambda x: np.array(np.nonzero(x), np.int64),
    "Not": np.logical_not,
    "Pad": _pad,
    "Pow": lambda x, power: (x**power).astype(x.dtype),
    "QuantizeLinear": _quantize,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "ReduceL2": _reducing(_length),
    "ReduceMax": _reducing(np.max),
    "ReduceMean": _reducing(np.mean),
    "ReduceMin": _reducing(np.min),
    "ReduceSum": _reducing(np.sum),
    "ReduceSumSquare": _reducing(_sum_of_squares),
    "Relu": lambda x: x.clip(min=0),
    "Reshape": _reshape,
    "STFT": stft,
    "ScatterND": _scatter,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: softmax(x, axis),
    "Split": _split,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Tile": np.tile,
    "TopK": _top,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": _unsqueeze,
    "Where": np.where,
}
