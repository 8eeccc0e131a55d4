"""Measures a model's outputs on one dataset, in the terms of its task."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.pieces import by_run, by_sample
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import REFERENCE, EvalFiles
from toolchain.records.reading import Scoring
from toolchain.validate.workers.fed_pixels import FedPixels
from toolchain.validate.workers.outputs import float_doubt, form_checks, value_checks
from toolchain.validate.workers.own_metric import OwnMetric
from toolchain.validate.workers.padding import without_padding
from toolchain.validate.workers.stored import read_outputs

VALUES = 0.5  # the least agreement in an output's values
UNKNOWN_VALUES = 0.6  # the same, where the task tells nothing of their meaning
NEAR_ZERO = 0.05  # of a user's metric

Outputs = Callable[[], Iterator[Tensors]]  # the whole model's for each sample, past any tail


class Evaluator:
    """Scores outputs against one dataset's labels, and against the float model's outputs for it."""

    def __init__(self, data: EvalFiles, scoring: Scoring) -> None:
        code = under(data, data.CODE)
        self.contract = data.contract
        self.reader = reader_for(self.contract, code, scoring.reading)
        self.cuts = TensorFile(data[REFERENCE]).cuts
        self._data = data
        self.samples = DatasetIndex.load(data).samples
        self.labels = Labels.find(data)
        self.pictures = numbered(each.group for each in self.samples)
        self.windows: int | None = None  # where the samples are recordings
        self._masks = under(data, data.MASKS)
        self._pixels = FedPixels(data[data.PIXELS], self.contract) if data.PIXELS in data else None
        self._metric: Callable[[MetricInput], Measure] = scoring.metric.load()
        self._own = OwnMetric(scoring.own_metric, code) if scoring.own_metric else None
        self.reader.verify(self._whole_runs())

    def __len__(self) -> int:
        return len(self.samples)

    def read(self, outputs: Path, tail: Path | None) -> Iterator[Tensors]:
        """Gives a model's stored outputs for each sample, as they are scored."""
        return without_padding(read_outputs(outputs, tail, self.reader, like=self._data[REFERENCE]), self._data)

    def references(self) -> Iterator[Tensors]:
        return self.read(self._data[REFERENCE], self._data.tail)

    def whole_references(self) -> Iterator[Tensors]:
        """Gives the float model's outputs for each sample, as far as they were not stored as digests."""
        return by_sample(self._whole_runs(), self.cuts)

    def score(self, outputs: Iterator[Tensors]) -> Measure:
        """Measures the metric alone, of outputs that come straight from a model."""
        return self._score(without_padding(outputs, self._data))

    def _score(self, outputs: Iterator[Tensors]) -> Measure:
        cases = self._cases(map(self.reader.kept, outputs))
        return self._measure(self._input(cases, self.references, self.reader))

    def baseline(self) -> Measure:
        """Measures the float model itself, with any doubt that a gate could fail against it."""
        return self._as_float(range(len(self)), self.references, self.reader)

    def baseline_of(self, floats: Mapping[int, Tensors], reader: OutputReader) -> Measure:
        """Measures the float model as if it had given these outputs for these rows, and this reader read them."""
        return self._as_float(floats, lambda: iter(floats.values()), reader)

    def examine(self, outputs: Outputs) -> Measure:
        """Measures the metric, and makes every check against the float model."""
        checks = list(form_checks(zip(outputs(), self.references(), strict=True), len(self)))
        measure = self._score(outputs())
        if self._own and (beside := self._agreement(self._cases(outputs()), self.references, self.reader)):
            checks += beside.checks
        of_values = self._checks_of_values(
            tracked(outputs(), "comparing", len(self)), self.references(), samples=len(self)
        )
        return replace(measure, checks=[*checks, *measure.checks, *of_values])

    def _whole_runs(self) -> Iterator[Tensors]:
        """Gives the float model's outputs for each row, or only for the first few where the rest are digests."""
        return map(self.reader.without_state, run_tail(self._data.tail, TensorFile(self._data[REFERENCE])))

    def _checks_of_values(self, ours: Iterable[Tensors], theirs: Iterable[Tensors], *, samples: int) -> Iterator[Check]:
        pick = self.reader.compared_values(self._whole_runs())
        pairs = zip(map(pick, by_run(ours)), map(pick, by_run(theirs)), strict=True)
        least = UNKNOWN_VALUES if self.reader.reading.is_generic and not self._own else VALUES
        return value_checks(pairs, least=least, samples=samples)

    def _as_float(self, rows: Iterable[int], floats: Outputs, reader: OutputReader) -> Measure:
        def cases() -> Iterator[Case]:
            return (self._case(row, each, each) for row, each in zip(rows, floats(), strict=True))

        measure = self._measure(self._input(cases(), floats, reader))
        doubt = float_doubt(floats()) or measure.doubt
        if self._own and not doubt and (beside := self._agreement(cases(), floats, reader)):
            doubt = beside.doubt
        return replace(measure, doubt=doubt)

    def _measure(self, data: MetricInput) -> Measure:
        return rounded(_by_own_metric(self._own, data) if self._own else self._metric(data))

    def _agreement(self, cases: Iterator[Case], floats: Outputs, reader: OutputReader) -> Measure | None:
        """Measures the task's own agreement, beside a user's metric.

        Returns None if the task cannot read these outputs, which may be why the user wrote one.
        """
        if not reader.has_answers:
            return None
        try:
            return self._metric(replace(self._input(cases, floats, reader), labelled=False))
        except BuildError as error:
            print(error)
            return None

    def _input(self, cases: Iterator[Case], floats: Outputs, reader: OutputReader) -> MetricInput:
        progress = tracked(cases, "scoring", len(self))
        return MetricInput.of(progress, references=floats, reader=reader, labels=self.labels, masks=self._masks)

    def _cases(self, outputs: Iterator[Tensors]) -> Iterator[Case]:
        for row, ours, theirs in zip(range(len(self)), outputs, self.references(), strict=True):
            yield self._case(row, ours, theirs)

    def _case(self, row: int, outputs: Tensors, reference: Tensors) -> Case:
        return Case(
            outputs=outputs,
            reference=reference,
            sample=self.samples[row],
            label=self.labels.labels[row] if self.labels else None,
            pixels=self._pixels(row) if self._pixels else None,
        )


def numbered(names: Iterable[str]) -> list[int]:
    """Gives equal names one number, in the order in which they first come."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(name, len(numbers)) for name in names]


def rounded(measure: Measure) -> Measure:
    """Rounds the scores. NaN becomes 0, since it must fail the gate, and would slip through a comparison."""
    scores = {name: round(value, 6) if math.isfinite(value) else 0.0 for name, value in measure.scores.items()}
    return replace(measure, scores=scores)


def _by_own_metric(metric: OwnMetric, data: MetricInput) -> Measure:
    values = [metric(case.outputs, case.reference, case.label, case.sample.name) for case in data.cases]
    measure = Measure.of_means(**{metric.name: values})
    if measure.headline < NEAR_ZERO:
        return replace(measure, doubt=f"The float model scores {measure.headline:.3f} by {metric.name}.")
    return measure
