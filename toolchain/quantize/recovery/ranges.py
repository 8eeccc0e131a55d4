"""Ranges that trade clipping against rounding for the least squared error."""

from collections.abc import Callable, Mapping

import numpy as np
from onnx import ModelProto

from toolchain.graphs.index import Index
from toolchain.graphs.runtime import Array
from toolchain.quantize.qdq import Range
from toolchain.quantize.recovery.answers import answers
from toolchain.quantize.recovery.statistics import Statistics

SHARES = 2.0 ** -(np.arange(41) / 6)  # of each extreme, down to a hundredth


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _hard_sigmoid(x: Array) -> Array:
    return np.asarray((x / 6 + 0.5).clip(0, 1))


# By the operators that read a tensor: the error that counts is the one that is left behind them.
CURVES: dict[tuple[str, ...], Callable[[Array], Array]] = {
    ("Sigmoid",): _sigmoid,
    ("HardSigmoid",): _hard_sigmoid,
    ("Tanh",): np.tanh,
    ("Mul", "Sigmoid"): lambda x: x * _sigmoid(x),
    ("HardSigmoid", "Mul"): lambda x: x * _hard_sigmoid(x),
    ("HardSwish",): lambda x: x * _hard_sigmoid(x),
}


def least_error_ranges(model: ModelProto, statistics: Mapping[str, Statistics]) -> dict[str, Range]:
    index, whole = Index(model.graph), answers(model.graph) | {value.name for value in model.graph.input}
    return {
        name: _best(found, CURVES.get(tuple(sorted(node.op_type for node in index.consumers[name])), np.asarray))
        for name, found in statistics.items()
        if name not in whole and found.counts.any()
    }


def _best(found: Statistics, curve: Callable[[Array], Array]) -> Range:
    x, counts = found.centres, found.counts
    lows, highs = found.low * SHARES, found.high * SHARES
    below = (curve(np.maximum(x, lows[:, None])) - curve(x)) ** 2 @ counts
    above = (curve(np.minimum(x, highs[:, None])) - curve(x)) ** 2 @ counts
    steps = (highs[None] - lows[:, None]) / 255
    rounding = steps**2 / 12 * (np.gradient(curve(x), x) ** 2 @ counts)
    low, high = np.unravel_index(np.argmin(below[:, None] + above[None] + rounding), steps.shape)
    return float(lows[low]), float(highs[high])
