"""The metric for outputs of unknown meaning: one minus the relative error of the worst output or group of channels.

Whole numbers may be classes, of which 15 is no further from 0 than 1 is. So their error is at most the share of them
that differ, among those that are not 0 in both models, as long as those are scattered.
"""

from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError
from toolchain.kinds.generic.workers.probabilities import Probabilities
from toolchain.kinds.generic.workers.whole_numbers import Changes
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.kinds.workers.values import HUGE, Group, groups, signal_and_error


class Sums(NamedTuple):
    """The sums over one group of one sample's values."""

    squared_error: float
    squared_signal: float
    differing: float = 0.0  # these two count whole numbers
    not_zero: float = 0.0


def score(data: MetricInput) -> Measure:
    """Measures the agreement with the float model, and the error of each output and group of small channels."""
    parts = {name: list(groups(name, peaks)) for name, peaks in _peaks(data).items()}
    first = next(data.references())
    changes = {name: Changes(values.shape) for name, values in first.items() if values.dtype.kind != "f"}
    probabilities = None if data.recordings is None else Probabilities(data.references(), data.recordings)
    rows = []
    for case in data.cases:
        rows.append([row for name in parts for row in _sums(case, name, parts[name])])
        for name, each in changes.items():
            each.add(case.outputs[name], case.reference[name])
        if probabilities:
            probabilities.add(case)
    sums = np.array(rows)
    scattered = {name for name, each in changes.items() if each.are_scattered}
    may_be_counted = np.array([name in scattered for name in parts for _ in parts[name]])

    def errors(times: Array) -> Array:
        error, signal, differing, not_zero = np.tensordot(times, sums, 1).T
        by_size = np.sqrt(error / np.where(signal > 0, signal, 1))
        by_count = np.where(may_be_counted, differing / not_zero.clip(min=1), np.inf)
        return np.asarray(np.minimum(by_size, by_count))

    def agreement(times: Array) -> float:
        return max(0.0, 1 - float(errors(times).max()))

    once = np.ones(len(sums))
    titles = [f"error of {group.title}" for each in parts.values() for group in each]
    error_of = dict(zip(titles, errors(once).tolist(), strict=True))
    worst_first = sorted(error_of, key=lambda title: -error_of[title])
    scores = {"agreement": agreement(once)} | {title: error_of[title] for title in worst_first}
    measure = Measure(scores=scores, weighted=agreement, worst=worst_first[0])
    return probabilities.applied_to(measure) if probabilities else measure


def _peaks(data: MetricInput) -> Tensors:
    """Returns the float model's largest magnitude at each place of each output."""
    peaks: Tensors = {}
    for outputs in data.references():
        for name, value in outputs.items():
            signal, _ = signal_and_error(value, value)
            sizes = np.abs(signal)
            _check_shape(name, sizes, peaks.setdefault(name, sizes))
            np.maximum(peaks[name], sizes, out=peaks[name])
    return peaks


def _sums(case: Case, name: str, parts: list[Group]) -> list[Sums]:
    theirs = case.reference[name]
    _check_shape(name, case.outputs[name], theirs)
    signal, error = np.square(signal_and_error(case.outputs[name], theirs))
    if not np.isfinite(theirs).any():  # two models that give nothing do not agree
        error += HUGE
    if theirs.dtype.kind == "f":
        return [Sums(squared_error=group.total(error), squared_signal=group.total(signal)) for group in parts]
    return [
        Sums(
            squared_error=group.total(error),
            squared_signal=group.total(signal),
            differing=group.total(error > 0),
            not_zero=group.total(error + signal > 0),
        )
        for group in parts
    ]


def _check_shape(name: str, value: Array, usual: Array) -> None:
    if value.shape != usual.shape:
        raise BuildError(f"The output {name!r} changes shape.", "Set a `task` and `decoder`, or your own `metric`.")
