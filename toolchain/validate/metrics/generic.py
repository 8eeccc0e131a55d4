"""For outputs of unknown meaning: one minus the relative error of the worst output or group of channels."""

from collections.abc import Iterator

import numpy as np

from toolchain.data.records import Array
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.validate.metrics.cases import Case, Exam, Measure
from toolchain.validate.metrics.hints import CHECK_CONTRACT

GAP = 8  # between the peaks of two channels, for them to count as different kinds of value
MEANINGFUL = 0.1  # smaller channels, such as classes that never occur, are not judged alone


Group = tuple[str, int, slice | Array]  # an output, an axis, and channels along it


def score(exam: Exam) -> Measure:
    peaks = _peaks(exam)
    groups = {title: group for name in peaks for title, group in _groups(name, peaks[name])}
    # By sample and group: squared error, and squared signal.
    sums = np.array([[_squares(case, *group) for group in groups.values()] for case in exam.cases])

    def errors(times: Array) -> Array:
        error, signal = np.tensordot(times, sums, 1).T
        return np.asarray(np.sqrt(error / np.where(signal > 0, signal, 1)))

    def agreement(times: Array) -> float:
        return max(0.0, 1 - float(errors(times).max()))

    once = np.ones(len(sums))
    worst_first = sorted(zip(groups, errors(once).tolist(), strict=True), key=lambda part: -part[1])
    return Measure({"agreement": agreement(once), **dict(worst_first)}, agreement)


def _peaks(exam: Exam) -> dict[str, list[Array]]:
    """The float model's largest magnitude at each index of each axis of each output."""
    peaks: dict[str, list[Array]] = {}
    first, varies, count = None, False, 0
    for outputs in exam.references():
        first, count = first or outputs, count + 1
        for name, value in outputs.items():
            _check_shape(name, value, first[name])
            sizes = np.abs(np.nan_to_num(np.atleast_1d(value).astype(np.float32), posinf=0, neginf=0))
            found = [np.moveaxis(sizes, axis, 0).reshape(length, -1).max(1) for axis, length in enumerate(sizes.shape)]
            peaks[name] = list(map(np.maximum, peaks.get(name, found), found))
            varies = varies or not np.array_equal(value, first[name])
    if count > 1 and not varies:
        warn(f"The float model gives the same outputs for every sample. {CHECK_CONTRACT}")
    return peaks


def _groups(name: str, peaks: list[Array]) -> Iterator[tuple[str, Group]]:
    """The whole output, then channels so much smaller than the rest that int8 may round them away."""
    yield f"error of {name}", (name, 0, slice(None))
    for axis, along in enumerate(peaks):
        ranked = np.sort(along)[::-1]
        below_gap = ranked[1:][ranked[1:] * GAP < ranked[:-1]]
        if len(below_gap) and below_gap[0] >= MEANINGFUL and ranked[0] > 1:
            small = np.flatnonzero(along <= below_gap[0])
            yield f"error of {name}, axis {axis}, {len(small)} small channels from {small[0]}", (name, axis, small)


def _squares(case: Case, name: str, axis: int, channels: slice | Array) -> tuple[float, float]:
    _check_shape(name, case.outputs[name], case.reference[name])
    ours, theirs = (
        np.moveaxis(np.atleast_1d(side[name]), axis, 0)[channels] for side in (case.outputs, case.reference)
    )
    finite = np.isfinite(theirs)
    wanted = theirs[finite].astype(np.float64)
    error = np.nan_to_num(ours[finite] - wanted, nan=1e30, posinf=1e30, neginf=1e30)
    return float(error @ error), float(wanted @ wanted)


def _check_shape(name: str, value: Array, usual: Array) -> None:
    if value.shape != usual.shape:
        raise BuildError(f"The output {name!r} changes shape.", "Set a `task` and `decoder`, or your own `metric`.")
