"""The recordings on which a variant and the float model disagree most, with the scores of both over time."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.difference import Differences, LaneTitle
from toolchain.records.explanation import Disagreement, Lane, Timeline
from toolchain.validate.workers.recordings import AT_LOW_VOLUME, Recording

LANES = 3
MOST_POINTS = 500


class Scores(NamedTuple):
    """Both models' scores along one recording, with a row for each window."""

    recording: Recording
    before: Array
    after: Array
    outputs: Tensors  # of one window

    @property
    def errors(self) -> Array:
        return np.asarray(np.abs(self.after - self.before))


def worst_recordings(
    recordings: Sequence[Recording],
    theirs: Iterator[Tensors],
    ours: Iterator[Tensors],
    *,
    compare: Differences,
    has_spans: bool,
    count: int,
) -> list[Disagreement]:
    """Returns the recordings whose scores are furthest off, the worst first. Equal scores are drawn too."""

    def scores_of(recording: Recording) -> Scores:
        floats = list(islice(theirs, len(recording.rows)))
        before = np.array([compare.scores(each) for each in floats], np.float64)
        after = np.array([compare.scores(each) for each in islice(ours, len(floats))], np.float64)
        return Scores(recording=recording, before=_finite(before), after=_finite(after), outputs=floats[0])

    def rank(scores: Scores) -> tuple[float, float]:
        return float((scores.errors**2).sum()), float(scores.before.var(axis=0).sum())

    worst = heapq.nlargest(count, map(scores_of, recordings), key=rank)
    return [_drawn(each, compare, has_spans=has_spans) for each in worst]


def _drawn(scores: Scores, compare: Differences, *, has_spans: bool) -> Disagreement:
    recording = scores.recording
    positions = _positions_to_draw(scores)
    rows = _rows_to_draw(scores.errors[:, positions].max(axis=1))
    titles = [compare.lane(position, scores.outputs) for position in positions]
    spans = recording.label if has_spans else None
    lanes = [
        _lane(title, before=scores.before[rows, at], after=scores.after[rows, at], spans=spans)
        for at, title in zip(positions, titles, strict=True)
    ]
    if recording.sound:
        middles = (recording.starts + recording.ends) / 2
        timeline = Timeline(times=middles[rows].round(3).tolist(), unit="s", lanes=lanes)
    else:
        timeline = Timeline(times=recording.starts[rows].tolist(), unit="steps", lanes=lanes)
    summary = _summary(scores, positions[0], titles[0])
    if recording.is_quiet:
        summary = f"{AT_LOW_VOLUME.capitalize()}: {summary}"
    return Disagreement(summary, name=recording.sample.name, timeline=timeline)


def _positions_to_draw(scores: Scores) -> list[int]:
    """Picks the score that varies most in the float model, and those that are furthest off."""
    liveliest = int(scores.before.var(axis=0).argmax())
    furthest = np.argsort(-(scores.errors**2).sum(axis=0), kind="stable")[:LANES].tolist()
    return list(dict.fromkeys([liveliest, *furthest]))[:LANES]


def _rows_to_draw(errors: Array) -> list[int]:
    """Divides a long recording into stretches, and picks the window of each that is furthest off."""
    stretches = np.array_split(np.arange(len(errors)), min(len(errors), MOST_POINTS))
    return [int(rows[errors[rows].argmax()]) for rows in stretches]


def _lane(title: LaneTitle, *, before: Array, after: Array, spans: list[list[float]] | None) -> Lane:
    low = float(min(before.min(), after.min()))
    high = float(max(before.max(), after.max()))
    if low >= 0 and high <= 1:
        low = 0.0
        high = 1.0
    labelled = None
    if spans and title.number is not None:
        labelled = [(start, end) for start, end, number in spans if number == title.number]
    return Lane(
        name=title.name,
        before=_short(before),
        after=_short(after),
        low=low,
        high=high if high > low else low + 1,
        threshold=title.threshold,
        labelled=labelled,
    )


def _summary(scores: Scores, position: int, title: LaneTitle) -> str:
    windows = len(scores.before)
    unit = "windows" if scores.recording.sound else "steps"
    words = f"{windows:,} {unit}, off by up to {scores.errors.max():.2g}"
    if title.threshold is None:
        return words
    differ = (scores.before[:, position] > title.threshold) != (scores.after[:, position] > title.threshold)
    return f"{words}; {differ.sum():,} decided otherwise for {title.name}"


def _finite(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values, posinf=0, neginf=0))


def _short(values: Array) -> list[float]:
    return [float(f"{each:.4g}") for each in values]
