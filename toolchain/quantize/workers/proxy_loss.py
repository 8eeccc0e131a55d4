"""How far a candidate is from the float model, in all that the gate will look at.

A few dozen images without labels must tell small gains apart. So where the task's metric moves in jumps,
this measures a smooth relative of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import reader_for
from toolchain.kinds.workers.values import MEANINGFUL, tallied
from toolchain.onnx_graph.files import read_parts
from toolchain.onnx_graph.rerunning import narrow_places
from toolchain.quantize.effort import EFFORTS
from toolchain.quantize.requests import Searching
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.distortion import Distortion
from toolchain.quantize.workers.runners import runner_for
from toolchain.records.dataset import Labels
from toolchain.validate.workers.own_metric import OwnMetric

# These two are measured against an output's variation. The gate allows a little more.
HARMLESS_ERROR = 0.35
HARMLESS_GAIN = 0.85
LOST_CHANNEL = 0.15  # more than any task calls good
PARTS = 5  # of the samples, for the jackknife
STANDARD_ERRORS = 1.53  # Student's t for 90% on one side, with that many parts
NEGLIGIBLE = 1e-3  # of a loss or a distortion


@dataclass
class Estimate:
    """How far one candidate is from the float model, on one set of samples."""

    loss: float  # from 0 for equal to 1 for unrelated, rounded so that a CPU's last bits decide nothing
    distortion: float
    outputs: list[Tensors]  # for each row
    samples: int  # that those rows are of
    _standard_error: Callable[[list[Tensors]], float]

    @property
    def error(self) -> float:
        """What moves are judged by: the loss says what matters, and the distortion steadies it.

        The loss is put on a scale without end. Near 1, where several faults hide each other, a small step is a gain.
        """
        loss = -math.log(max(1 - self.loss, 1e-4))
        return math.sqrt((loss + NEGLIGIBLE) * (self.distortion + NEGLIGIBLE))

    @cached_property
    def bound(self) -> float:
        """The upper end of the loss's 90% interval.

        A few samples often lack the rare one that loses most, so the spread is taken to be at least the mean.
        """
        error = max(self._standard_error(self.outputs), self.loss / math.sqrt(self.samples))
        return round(min(1.0, self.loss + STANDARD_ERRORS * error), 4)


class ProxyLoss:
    """Some samples with the float model's outputs for them, against which candidates are measured."""

    def __init__(self, feed: Feed, request: Searching, evidence: Sequence[int]) -> None:
        """Runs the float model. Rows with the same number in `evidence` count as one sample."""
        options = request.search
        labels = Labels.read(request.labels) if request.labels else None
        self._labels = _labels_of_rows(labels, feed, TensorFile(request.samples))
        self._evidence = evidence
        self.runner = runner_for(feed)
        # Which spans of time a row lies in is known only to the gate, so a metric that needs them has no say here.
        has_spans = labels is not None and labels.spans
        self._metric = OwnMetric(options.metric, request.code) if options.metric and not has_spans else None
        self._floats = self.runner.answers(*read_parts(request.model))
        self._distortion = Distortion(self._floats)
        reader = reader_for(feed.contract, request.code, options.reading)
        reader.verify(self._floats)
        self._loss_against: Callable[[list[Tensors]], Loss] = partial(options.loss.load(), reader)
        self._task = self._loss_against(self._floats)
        self.good: float = self._task.good / EFFORTS[options.effort].strictness

    def estimate(self, candidate: Candidate) -> Estimate:
        """Runs a candidate on the samples, and measures its outputs."""
        outputs = self.runner.answers(candidate.quantized(), candidate.tail, _checkpoints(candidate))
        measured = [self._task(outputs), self._worst_output(outputs), self._own_drop(outputs)]
        losses = np.nan_to_num(measured, nan=1.0).clip(0, 1)
        return Estimate(
            loss=round(1 - float(np.prod(1 - losses)), 4),
            distortion=float(f"{self._distortion(outputs):.3g}"),
            outputs=outputs,
            samples=len(set(self._evidence)),
            _standard_error=self._standard_error,
        )

    def collapsed_channels(self, estimate: Estimate) -> list[str]:
        """Names the outputs' channels that vary in float, and hold one value in int8."""
        found = []
        ours = estimate.outputs
        for name, first in self._floats[0].items():
            if first.ndim < 2 or any(each[name].shape != first.shape for each in (*ours, *self._floats)):
                continue
            axis = min(range(1, first.ndim), key=lambda at: first.shape[at] if first.shape[at] > 1 else np.inf)
            lively = _spread(self._floats, name, axis) > MEANINGFUL
            flat = _spread(ours, name, axis) == 0
            before = "..." if axis > 1 else ":"
            found += [f"{name}[{before}, {channel}]" for channel in np.flatnonzero(lively & flat)]
        return found

    def _worst_output(self, outputs: list[Tensors]) -> float:
        """Tells how far the worst output is beyond what is harmless. The task's loss may not show a lost head."""
        ours = map(self._task.values, outputs)
        theirs = map(self._task.values, self._floats)
        excess = [0.0]
        for tally in tallied(zip(ours, theirs, strict=False)):
            for each in tally.deviations():
                excess.append(min(each.error, 1) - HARMLESS_ERROR)
                excess.append(HARMLESS_GAIN - max(each.gain, 0))
            if list(tally.lost_channels()):
                excess.append(LOST_CHANNEL)
        return max(excess)

    def _own_drop(self, outputs: list[Tensors]) -> float:
        """Tells how much lower the user's own metric is than for the float model."""
        if (metric := self._metric) is None:
            return 0.0
        sample = "a calibration sample"
        cases = zip(outputs, self._floats, self._labels, strict=False)
        drops = [
            metric(theirs, theirs, label, sample) - metric(ours, theirs, label, sample) for ours, theirs, label in cases
        ]
        return float(np.mean(drops))

    def _standard_error(self, outputs: list[Tensors]) -> float:
        """Estimates the loss's standard error by the jackknife, since a loss need not be a mean over the samples."""
        losses = [task(self._without(part, outputs)) for part, task in enumerate(self._tasks_without_a_part)]
        return float(np.nan_to_num(np.std(losses) * math.sqrt(len(losses) - 1), nan=1.0))

    @cached_property
    def _tasks_without_a_part(self) -> list[Loss]:
        parts = min(PARTS, len(set(self._evidence)))
        return [self._loss_against(self._without(part, self._floats)) for part in range(parts)]

    def _without(self, part: int, outputs: list[Tensors]) -> list[Tensors]:
        return [each for number, each in zip(self._evidence, outputs, strict=True) if number % PARTS != part]


def _labels_of_rows(labels: Labels | None, feed: Feed, stored: TensorFile) -> list[object]:
    """Gives each of these rows its sample's label, which all the rows of a recording have."""
    if labels is None:
        return [None] * len(feed)
    sample_of = [number for number, rows in enumerate(stored.recording_rows) for _ in rows]
    return [labels.labels[sample_of[row]] for row in sorted(feed.rows)]


def _checkpoints(candidate: Candidate) -> list[str]:
    """Picks tensors of the QDQ graph from which a later trial can go on. None lies inside a layer of integers."""
    encodings = candidate.encodings
    inside = candidate.touched_by_integers() - encodings.rounded.keys()
    on_writing = {name for name, rounding in encodings.rounded.items() if not rounding.on_reading}
    places = narrow_places(candidate.floats.graph, avoided=inside)
    return [f"{name}/int8" if name in on_writing else name for name in places]


def _spread(outputs: Sequence[Tensors], name: str, axis: int) -> Array:
    values = np.stack([np.moveaxis(each[name], axis, 0) for each in outputs], 1).astype(np.float32)
    return np.asarray(np.ptp(values.reshape(len(values), -1), axis=1))
