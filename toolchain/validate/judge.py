"""Measure a model's outputs on one dataset, in the terms of its task."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.contract import Contract
from toolchain.data.records import Records, Tensors
from toolchain.data.usercode import load_function
from toolchain.engine.files import read_json, under
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.validate.metrics import classification, detection, embedding, generic, segmentation
from toolchain.validate.metrics.cases import Case, Exam, Measure
from toolchain.validate.reader import Reader, through

METRICS: dict[str, Callable[[Exam], Measure]] = {
    "classification": classification.score,
    "detection": detection.score,
    "segmentation": segmentation.score,
    "embedding": embedding.score,
    "generic": generic.score,
}


class Judge:
    def __init__(self, exam: Mapping[str, Path], task: str, decoder: str | None, metric: str | None) -> None:
        code = under(exam, "code/")
        self._reader = Reader(Contract.read(exam["contract.json"]), code, task, decoder)
        self._samples = read_json(exam["index.json"])["samples"]
        self._labels = read_json(exam["labels.json"]) if "labels.json" in exam else {}
        self._masks = under(exam, "masks/")
        self._references = partial(through, exam.get("tail.onnx"), Records(exam["reference.bin"]))
        self._metric = _own_metric(metric, load_function(metric, code)) if metric else METRICS[task]

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def labelled(self) -> bool:
        return bool(self._labels)

    def score(self, outputs: Iterator[Tensors] | None) -> Measure:
        """`outputs` are the whole model's, past any tail. None scores the float model itself."""
        exam = Exam(
            tracked(self._cases(outputs), "scoring", len(self)),
            self._references,
            self.labelled,
            self._reader.picture,
            self._reader.decode,
            self._masks,
            self._labels.get("offset", 0),
            self._labels.get("assumed_classes"),
        )
        measure = self._metric(exam)
        # NaN in the outputs must fail the gate, not slip through a comparison.
        scores = {name: round(value, 6) if math.isfinite(value) else 0.0 for name, value in measure.scores.items()}
        return replace(measure, scores=scores)

    def _cases(self, outputs: Iterator[Tensors] | None) -> Iterator[Case]:
        labels = self._labels.get("labels") or [None] * len(self)
        for reference, sample, label in zip(self._references(), self._samples, labels, strict=True):
            yield Case(reference if outputs is None else next(outputs), reference, sample, label)


def _own_metric(reference: str, function: Callable[..., Any]) -> Callable[[Exam], Measure]:
    def score(exam: Exam) -> Measure:
        values = []
        for case in exam.cases:
            value = function(case.outputs, case.reference, case.label)
            if not isinstance(value, int | float | np.number | np.bool_) or not 0 <= float(value) <= 1:
                raise BuildError(
                    f"{reference} gave {value!r:.60} for {case.sample['name']}.",
                    "Return a number from 0 to 1.",
                )
            values.append(float(value))
        return Measure.of_means(**{reference.partition(":")[2]: values})

    return score
