"""Neural Compressor's calibrators and ours each propose a tensor's range. The least error on other images wins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.heads import answers
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.calibration import calibrated_range
from toolchain.quantize.workers.gates import live_span, within
from toolchain.quantize.workers.grids import Range, snapped
from toolchain.quantize.workers.statistics import Histogram, Statistics
from toolchain.records.codec import Record

Curve = Callable[[Array], Array]

OURS = "least error"
SHARES = 2.0 ** -(np.arange(41) / 6)  # of each extreme, down to a hundredth
TIE = 0.02  # errors that are closer are equal, so that a CPU's last bits decide nothing


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _hard_sigmoid(x: Array) -> Array:
    return np.asarray((x / 6 + 0.5).clip(0, 1))


# By the operators that read a tensor: the error that counts is the one that is left behind them.
CURVES: dict[tuple[str, ...], Curve] = {
    ("Sigmoid",): _sigmoid,
    ("HardSigmoid",): lambda x: x,  # whose slope varies. Its ranges stop at saturation all the same
    ("Tanh",): np.tanh,
    ("Gelu",): lambda x: x * _sigmoid(1.7 * x),
    ("Mul", "Sigmoid"): lambda x: x * _sigmoid(x),
    ("HardSigmoid", "Mul"): lambda x: x * _hard_sigmoid(x),
    ("HardSwish",): lambda x: x * _hard_sigmoid(x),
}


class Winner(Record, kw_only=True):
    calibrator: str
    range: tuple[float, float]


def winners_of(
    model: ModelProto, statistics: Mapping[str, Statistics], *, steps: int, method: str | None
) -> dict[str, Winner]:
    """Holds a contest for each tensor. With a `method` of the user's, that is the only rival to ours."""
    contests = contests_of(model, statistics, steps)
    rivals = [method] if method else ["minmax", "percentile"]
    return {
        name: contest.winner({rival: contest.calibrated(rival) for rival in rivals})
        for name, contest in tracked(contests.items(), "choosing ranges", len(contests))
    }


@dataclass
class Contest:
    statistics: Statistics
    live: Range
    curve: Curve
    steps: int

    def __post_init__(self) -> None:
        self._seen = self.statistics.histogram(tried_on=False)
        lows, highs = (end * SHARES for end in within(self.statistics.extremes, self.live))
        errors = self._errors(self._seen, lows, highs)
        low, high = np.unravel_index(np.argmin(errors), errors.shape)
        self.ours = within(snapped(lows[low], highs[high]), self.live)

    def calibrated(self, method: str) -> Range:
        return within(calibrated_range(method, self.statistics, self._seen), self.live)

    def winner(self, rivals: Mapping[str, Range]) -> Winner:
        entries = {**rivals, OURS: self.ours}
        unseen = self.statistics.histogram(chosen_from=False)
        errors = self._errors(unseen, *np.array(list(entries.values())).T).diagonal()
        calibrator = list(entries)[np.argmax(errors <= errors.min() * (1 + TIE))]
        low, high = entries[calibrator]
        return Winner(calibrator=calibrator, range=(float(low), float(high)))

    def _errors(self, values: Histogram, lows: Array, highs: Array) -> Array:
        """Squared, from clipping and from rounding, for each low end with each high end."""
        x = values.centres.clip(*self.live)
        counts = values.counts
        curve = self.curve
        below = (curve(np.maximum(x, lows[:, None])) - curve(x)) ** 2 @ counts
        above = (curve(np.minimum(x, highs[:, None])) - curve(x)) ** 2 @ counts
        slopes = (curve(x + 1e-3) - curve(x - 1e-3)) / 2e-3
        rounding = ((highs[None] - lows[:, None]) / self.steps) ** 2 / 12 * (slopes**2 @ counts)
        return np.asarray(below[:, None] + above[None] + rounding)


def contests_of(model: ModelProto, statistics: Mapping[str, Statistics], steps: int) -> dict[str, Contest]:
    """Answers and inputs keep their whole range."""
    index = Index(model.graph)
    whole = answers(model.graph)
    return {
        name: Contest(found, live_span(name, index), CURVES.get(_readers(name, index), np.asarray), steps)
        for name, found in statistics.items()
        if name in index.producer and name not in whole and found.histogram(tried_on=False).counts.size
    }


def _readers(name: str, index: Index) -> tuple[str, ...]:
    reader = index.only_consumer(name)
    if reader is not None and reader.op_type == "Reshape":
        return _readers(reader.output[0], index)
    return tuple(sorted(node.op_type for node in index.consumers[name]))
