"""Runs a model's tail with numpy, from the list of steps that a bundle has beside its ONNX file."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import softmax
from toolchain.board.hints import TypedDict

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
            with np.errstate(all="ignore"):
                found = OPERATORS[step["op"]](*map(values.get, step["inputs"]), **step["attributes"])
            values.update(zip(step["outputs"], map(np.asarray, found if isinstance(found, list) else [found])))
        return {name: values[name] for name in self._outputs}


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    window = [slice(None)] * x.ndim
    for at, axis in enumerate(range(len(starts)) if axes is None else axes):
        window[axis] = slice(int(starts[at]), int(ends[at]), None if steps is None else int(steps[at]))
    return x[tuple(window)]


def _split(x: Array, sizes: Array | None = None, axis: int = 0, num_outputs: int = 1) -> list[Array]:
    each = -(-x.shape[axis] // num_outputs)
    return np.split(x, each * np.arange(1, num_outputs) if sizes is None else np.cumsum(sizes)[:-1], axis)


def _unsqueeze(x: Array, axes: Array) -> Array:
    return reduce(np.expand_dims, sorted(axes % (x.ndim + len(axes))), x)


def _reducing(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(x: Array, given: Array | None = None, axes: Any = None, keepdims: int = 1, **_: int) -> Any:
        chosen = axes if given is None else given
        return function(x, axis=None if chosen is None else tuple(chosen), keepdims=bool(keepdims))

    return reduced


def _pointwise_conv(x: Array, weights: Array, bias: Array | None = None, **_: object) -> Array:
    result = (weights.reshape(len(weights), x.shape[1]) @ x.reshape(*x.shape[:2], -1)).reshape(len(x), -1, *x.shape[2:])
    return np.asarray(result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2)))


def _top(x: Array, k: Array, axis: int = -1, largest: int = 1, **_: int) -> list[Array]:
    order = np.argsort(-x if largest else x, axis, kind="stable").take(range(int(k.item())), axis)
    return [np.take_along_axis(x, order, axis), order]


def _scatter(x: Array, places: Array, values: Array, **_: str) -> Array:
    changed = x.copy()
    changed[tuple(np.moveaxis(places, -1, 0))] = values
    return changed


def _pad(x: Array, pads: Array, value: Array | None = None, mode: str = "constant") -> Array:
    return np.pad(x, pads.reshape(2, -1).T, "constant", constant_values=0 if value is None else value)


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
            count = count + 1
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
    **{name: getattr(np, name.lower()) for name in ("Abs", "Add", "Cos", "Equal", "Exp", "Floor", "Greater", "Less")},
    **{name: getattr(np, name.lower()) for name in ("Log", "MatMul", "Sin", "Sqrt", "Tanh", "Tile", "Where")},
    "And": np.logical_and,
    "ArgMax": lambda x, axis=0, keepdims=1, **_: np.expand_dims(x.argmax(axis), axis) if keepdims else x.argmax(axis),
    "Cast": lambda x, to, **_: x.astype(TYPES[to]),
    "Clip": lambda x, low=None, high=None: x.clip(low, high),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": lambda shape, value: np.full(shape, value["values"][0], value["dtype"]),
    "Conv": _pointwise_conv,
    "DequantizeLinear": _dequantize,
    "Div": lambda a, b: (a / b).astype(a.dtype),
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Flatten": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), int(np.prod(x.shape[axis:]))),
    "Gather": lambda x, places, axis=0: x.take(places, axis),
    "GatherElements": lambda x, places, axis=0: np.take_along_axis(x, places, axis),
    "GatherND": lambda x, places, **_: x[tuple(np.moveaxis(places, -1, 0))],
    "Identity": lambda x: x,
    "LogSoftmax": lambda x, axis=-1: np.log(softmax(x, axis)),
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
    "ReduceMax": _reducing(np.max),
    "ReduceMean": _reducing(np.mean),
    "ReduceMin": _reducing(np.min),
    "ReduceSum": _reducing(np.sum),
    "Relu": lambda x: x.clip(min=0),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [n if n or allowzero else x.shape[at] for at, n in enumerate(shape)]
    ),
    "ScatterND": _scatter,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: softmax(x, axis),
    "Split": _split,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Sub": np.subtract,
    "TopK": _top,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": _unsqueeze,
}
