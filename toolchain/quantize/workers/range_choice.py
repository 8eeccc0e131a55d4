"""Chooses each tensor's range among those that Neural Compressor's calibrators and ours propose.

They propose from some samples, and the range with the least error on the others is taken.
"""

from collections.abc import Callable, Mapping

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.heads import answers
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.calibration import calibrated_range
from toolchain.quantize.workers.grids import Range, rounding_noise, snapped
from toolchain.quantize.workers.statistics import Histogram, Statistics
from toolchain.quantize.workers.swishes import live_span, within
from toolchain.records.codec import Record

Curve = Callable[[Array], Array]

OURS = "least error"
FRACTIONS = 2.0 ** -(np.arange(41) / 6)  # of each extreme, down to a hundredth
TIE = 0.02  # errors that are closer are equal, so that a CPU's last bits decide nothing


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _hard_sigmoid(x: Array) -> Array:
    return np.asarray((x / 6 + 0.5).clip(0, 1))


# By the operators that read a tensor: the error that counts is the one that is left behind them.
CURVES: dict[tuple[str, ...], Curve] = {
    ("Sigmoid",): _sigmoid,
    ("HardSigmoid",): lambda x: x,  # its slope is an attribute, and its ranges stop at saturation anyway
    ("Tanh",): np.tanh,
    ("Gelu",): lambda x: x * _sigmoid(1.7 * x),
    ("Mul", "Sigmoid"): lambda x: x * _sigmoid(x),
    ("HardSigmoid", "Mul"): lambda x: x * _hard_sigmoid(x),
    ("HardSwish",): lambda x: x * _hard_sigmoid(x),
}


class ChosenRange(Record, kw_only=True):
    """A tensor's range, and the calibrator that proposed it."""

    calibrator: str
    range: tuple[float, float]


def chosen_ranges(
    model: ModelProto, statistics: Mapping[str, Statistics], *, steps: int, method: str | None
) -> dict[str, ChosenRange]:
    """Chooses each tensor's range. With a `method` of the user's, only that one and ours propose."""
    choosers = range_choosers(model, statistics, steps)
    methods = [method] if method else ["minmax", "percentile"]
    chosen = {}
    for name, chooser in tracked(choosers.items(), "choosing ranges", len(choosers)):
        proposals = {each: chooser.calibrated(each) for each in methods}
        chosen[name] = chooser.best_of(proposals)
    return chosen


class RangeChooser:
    """One tensor's histograms, by which ranges are proposed and compared."""

    def __init__(self, statistics: Statistics, *, live: Range, curve: Curve, steps: int) -> None:
        self._statistics = statistics
        self._live = live
        self._curve = curve
        self._steps = steps
        self._seen = statistics.histogram(tried_on=False)
        self.ours = self._range_with_least_error()

    def calibrated(self, method: str) -> Range:
        """Gives the range that one of Neural Compressor's calibrators proposes."""
        return within(calibrated_range(method, self._statistics, self._seen), self._live)

    def best_of(self, proposals: Mapping[str, Range]) -> ChosenRange:
        """Picks among these ranges and ours, on the samples that none of them has seen. A tie goes to the first."""
        ranges = {**proposals, OURS: self.ours}
        lows, highs = np.array(list(ranges.values())).T
        unseen = self._statistics.histogram(chosen_from=False)
        errors = self._errors(unseen, lows, highs).diagonal()
        calibrator = list(ranges)[np.argmax(errors <= errors.min() * (1 + TIE))]
        low, high = ranges[calibrator]
        return ChosenRange(calibrator=calibrator, range=(float(low), float(high)))

    def _range_with_least_error(self) -> Range:
        lowest, highest = within(self._statistics.extremes, self._live)
        lows = lowest * FRACTIONS
        highs = highest * FRACTIONS
        errors = self._errors(self._seen, lows, highs)
        row, column = np.unravel_index(np.argmin(errors), errors.shape)
        return within(snapped(lows[row], highs[column]), self._live)

    def _errors(self, values: Histogram, lows: Array, highs: Array) -> Array:
        """Gives the squared error from clipping and rounding, for each low end (a row) with each high end."""
        x = values.centres.clip(*self._live)
        counts = values.counts
        curve = self._curve
        below = (curve(np.maximum(x, lows[:, None])) - curve(x)) ** 2 @ counts
        above = (curve(np.minimum(x, highs[:, None])) - curve(x)) ** 2 @ counts
        slopes = (curve(x + 1e-3) - curve(x - 1e-3)) / 2e-3
        noise = rounding_noise(highs[None] - lows[:, None], self._steps)
        rounding = noise * (slopes**2 @ counts)
        return np.asarray(below[:, None] + above[None] + rounding)


def range_choosers(model: ModelProto, statistics: Mapping[str, Statistics], steps: int) -> dict[str, RangeChooser]:
    """Makes a chooser for each tensor that may be clipped. Answers and inputs keep their whole range."""
    index = Index(model.graph)
    unclipped = answers(model.graph)
    choosers = {}
    for name, found in statistics.items():
        if name in index.producer and name not in unclipped and found.histogram(tried_on=False).counts.size:
            curve = CURVES.get(_readers(name, index), np.asarray)
            choosers[name] = RangeChooser(found, live=live_span(name, index), curve=curve, steps=steps)
    return choosers


def _readers(name: str, index: Index) -> tuple[str, ...]:
    """Lists the operators that read a tensor, looking through a Reshape."""
    reader = index.only_consumer(name)
    if reader is not None and reader.op_type == "Reshape":
        return _readers(reader.output[0], index)
    return tuple(sorted(node.op_type for node in index.consumers[name]))
