"""For outputs of unknown meaning: one minus the relative error of the worst output or group of channels."""

from collections.abc import Iterator

import numpy as np

from toolchain.data.records import Array
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.validate.metrics.cases import Exam, Scores
from toolchain.validate.metrics.hints import CHECK_CONTRACT

GAP = 8  # between the peaks of two channels, for them to count as different kinds of value
MEANINGFUL = 0.1  # smaller channels, such as classes that never occur, are not judged alone


class OutputError:
    """Squared error, signal and peak for each index of each axis."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._error, self._signal, self._peak = ([np.zeros(size) for size in shape] for _ in range(3))

    def add(self, ours: Array, theirs: Array) -> None:
        finite = np.isfinite(theirs)
        theirs = np.where(finite, theirs, 0).astype(np.float64)
        error = np.nan_to_num(np.where(finite, ours - theirs, 0), nan=1e30, posinf=1e30, neginf=1e30) ** 2
        for axis in range(theirs.ndim):
            others = tuple(other for other in range(theirs.ndim) if other != axis)
            self._error[axis] += error.sum(others)
            self._signal[axis] += (theirs**2).sum(others)
            self._peak[axis] = np.maximum(self._peak[axis], np.abs(theirs).max(others))

    def groups(self) -> Iterator[tuple[str, float]]:
        """The whole output, then channels so much smaller than the rest that int8 may round them away."""
        yield "", self._relative(0, slice(None))
        for axis, peaks in enumerate(self._peak):
            ranked = np.sort(peaks)[::-1]
            below_gap = ranked[1:][ranked[1:] * GAP < ranked[:-1]]
            if len(below_gap) and below_gap[0] >= MEANINGFUL and ranked[0] > 1:
                small = np.flatnonzero(peaks <= below_gap[0])
                yield (
                    f", axis {axis}, {len(small)} small channels from {small[0]}",
                    self._relative(axis, small),
                )

    def _relative(self, axis: int, channels: slice | Array) -> float:
        return float(np.sqrt(self._error[axis][channels].sum() / (self._signal[axis][channels].sum() or 1.0)))


def score(exam: Exam) -> Scores:
    errors: dict[str, OutputError] = {}
    first, varies, count = None, False, 0
    for case in exam.cases:
        first, count = first or case.reference, count + 1
        for name, value in case.reference.items():
            theirs, ours = np.atleast_1d(value), np.atleast_1d(case.outputs[name])
            if not errors.setdefault(name, OutputError(theirs.shape)).shape == theirs.shape == ours.shape:
                raise BuildError(
                    f"The output {name!r} changes shape.", "Set a `task` and `decoder`, or your own `metric`."
                )
            errors[name].add(ours, theirs)
            varies = varies or not np.array_equal(value, first[name])
    if count > 1 and not varies:
        warn(f"The float model gives the same outputs for every sample. {CHECK_CONTRACT}")
    parts = {f"error of {name}{group}": error for name, each in errors.items() for group, error in each.groups()}
    return {
        "agreement": max(0.0, 1 - max(parts.values())),
        **dict(sorted(parts.items(), key=lambda part: -part[1])),
    }
