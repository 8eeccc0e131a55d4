"""Measure a model's outputs on one dataset, in the terms of its task."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from toolchain.contract import Contract
from toolchain.data.records import Records, Tensors
from toolchain.engine.files import read_json, under
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.validate.checks import ANSWERED_VALUES, UNKNOWN_VALUES, VALUES, Check
from toolchain.validate.metrics import classification, detection, embedding, generic, segmentation
from toolchain.validate.metrics.cases import Case, Exam, Measure
from toolchain.validate.outputs import float_doubt, form_checks, value_checks
from toolchain.validate.own_metric import OwnMetric
from toolchain.validate.reader import Reader, through

METRICS: dict[str, Callable[[Exam], Measure]] = {
    "classification": classification.score,
    "detection": detection.score,
    "segmentation": segmentation.score,
    "embedding": embedding.score,
    "generic": generic.score,
}
TRIAL_SAMPLES = 32  # on which the decoder is tried
NEAR_ZERO = 0.05  # of a user's metric

Outputs = Callable[[], Iterator[Tensors]]  # the whole model's for each sample, past any tail


class Judge:
    def __init__(self, exam: Mapping[str, Path], task: str, decoder: str | None, metric: str | None) -> None:
        code = under(exam, "code/")
        self.contract = Contract.read(exam["contract.json"])
        self.reader = Reader(self.contract, code, task, decoder)
        self.references: Outputs = partial(through, exam.get("tail.onnx"), Records(exam["reference.bin"]))
        self._samples = read_json(exam["index.json"])["samples"]
        self._labels = read_json(exam["labels.json"]) if "labels.json" in exam else {}
        self._masks = under(exam, "masks/")
        self._own = OwnMetric(metric, code) if metric else None
        self.reader.verify(self._first_references())

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def originals(self) -> list[int]:
        """A number for each sample. A copy of a file proves nothing new, and has the same one."""
        numbers: dict[object, int] = {}
        contents = ((each["sha256"], *each.get("crop", ())) for each in self._samples)
        return [numbers.setdefault(each, len(numbers)) for each in contents]

    @property
    def labelled(self) -> bool:
        return bool(self._labels)

    @property
    def label_offset(self) -> int:
        return int(self._labels.get("offset", 0))

    def score(self, outputs: Iterator[Tensors]) -> Measure:
        """The metric alone."""
        return self._measure(self._exam(self._cases(outputs), self.references, self.reader))

    def baseline(self) -> Measure:
        """The float model's own score, with any doubt that a gate could fail against it."""
        return self._as_float(range(len(self)), self.references, self.reader)

    def baseline_of(self, floats: Mapping[int, Tensors], reader: Reader) -> Measure:
        """The same, had the float model given these outputs for these samples."""
        return self._as_float(floats, lambda: iter(floats.values()), reader)

    def examine(self, outputs: Outputs) -> Measure:
        """The metric, and every check against the float model."""
        checks = list(form_checks(zip(outputs(), self.references(), strict=True), len(self)))
        measure = self.score(outputs())
        if self._own and (beside := self._agreement(self._cases(outputs()), self.references, self.reader)):
            checks += beside.checks
        return replace(measure, checks=[*checks, *measure.checks, *self._value_checks(outputs)])

    def _value_checks(self, outputs: Outputs) -> Iterator[Check]:
        """A detector's raw table is mostly background, and its list may be in any order. So its boxes speak for it."""
        sides = [outputs(), self.references()]
        if self.reader.finds_boxes:
            beside = partial(self.reader.beside_boxes, read=self.reader.read_outputs(self._first_references()))
            sides = [map(beside, each) for each in sides]
        pairs = tracked(zip(sides[0], sides[1], strict=True), "comparing", len(self))
        return value_checks(pairs, self._least_values, len(self))

    def _least_values(self, output: str) -> float:
        if self.reader.task == "generic":
            return VALUES if self._own else UNKNOWN_VALUES
        is_read = self.reader.task != "detection" and not (self.reader.decoder or self._own)
        return ANSWERED_VALUES if is_read and output == next(iter(next(self.references()))) else VALUES

    def _as_float(self, rows: Iterable[int], floats: Outputs, reader: Reader) -> Measure:
        def cases() -> Iterator[Case]:
            return (self._case(row, each, each) for row, each in zip(rows, floats(), strict=True))

        measure = self._measure(self._exam(cases(), floats, reader))
        doubt = float_doubt(floats()) or measure.doubt
        if self._own and not doubt and (beside := self._agreement(cases(), floats, reader)):
            doubt = beside.doubt
        return replace(measure, doubt=doubt)

    def _measure(self, exam: Exam) -> Measure:
        measure = _by_own_metric(self._own, exam) if self._own else METRICS[self.reader.task](exam)
        # NaN in the outputs must fail the gate, not slip through a comparison.
        scores = {name: round(value, 6) if math.isfinite(value) else 0.0 for name, value in measure.scores.items()}
        return replace(measure, scores=scores)

    def _agreement(self, cases: Iterator[Case], floats: Outputs, reader: Reader) -> Measure | None:
        """The task's view beside a user's metric, which may be there because the task cannot read these outputs."""
        if reader.task == "generic" or (reader.task == "detection" and not reader.finds_boxes):
            return None
        try:
            return METRICS[reader.task](replace(self._exam(cases, floats, reader), labelled=False))
        except BuildError as error:
            print(error)
            return None

    def _exam(self, cases: Iterator[Case], floats: Outputs, reader: Reader) -> Exam:
        progress, assumed = tracked(cases, "scoring", len(self)), self._labels.get("assumed_classes")
        return Exam(
            progress, floats, self.labelled, reader.picture, reader.decode, self._masks, self.label_offset, assumed
        )

    def _cases(self, outputs: Iterator[Tensors]) -> Iterator[Case]:
        return (self._case(*each) for each in zip(range(len(self)), outputs, self.references(), strict=True))

    def _case(self, row: int, outputs: Tensors, reference: Tensors) -> Case:
        return Case(outputs, reference, self._samples[row], self._labels["labels"][row] if self._labels else None)

    def _first_references(self) -> list[Tensors]:
        return list(islice(self.references(), TRIAL_SAMPLES)) if self.reader.finds_boxes else []


def _by_own_metric(metric: OwnMetric, exam: Exam) -> Measure:
    values = [metric(case.outputs, case.reference, case.label, case.sample["name"]) for case in exam.cases]
    measure = Measure.of_means(**{metric.name: values})
    doubt = f"The float model scores {measure.headline:.3f} by {metric.name}." if measure.headline < NEAR_ZERO else None
    return replace(measure, doubt=doubt)
