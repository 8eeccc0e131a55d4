"""Scores a model's outputs on one dataset, in the terms of its task."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.contract import Contract
from toolchain.data.records import Array, Records, Tensors
from toolchain.data.usercode import load_function
from toolchain.engine.files import read_json, under
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.graphs.runtime import Session
from toolchain.validate.decoders import DECODERS
from toolchain.validate.metrics import classification, detection, embedding, generic, segmentation
from toolchain.validate.metrics.cases import Case, Exam, Scores

METRICS: dict[str, Callable[[Exam], Scores]] = {
    "classification": classification.score,
    "detection": detection.score,
    "segmentation": segmentation.score,
    "embedding": embedding.score,
    "generic": generic.score,
}


class Judge:
    def __init__(self, exam: Mapping[str, Path], task: str, decoder: str | None, metric: str | None) -> None:
        code = under(exam, "code/")
        self._picture = Contract.read(exam["contract.json"]).picture
        self._samples = read_json(exam["index.json"])["samples"]
        self._labels = read_json(exam["labels.json"]) if "labels.json" in exam else {}
        self._masks = under(exam, "masks/")
        self._reference = Records(exam["reference.bin"])
        self._tail = Session(exam["tail.onnx"]) if "tail.onnx" in exam else None
        self._decoder = (DECODERS.get(decoder) or load_function(decoder, code)) if decoder else None
        self._metric = _own_metric(metric, load_function(metric, code)) if metric else METRICS[task]
        if task in ("detection", "segmentation") and self._picture is None:
            raise BuildError(
                f"The task {task} needs a model that takes an image.", "Use `generic`, or your own `metric`."
            )

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def labelled(self) -> bool:
        return bool(self._labels)

    def score(self, outputs: Iterable[Tensors] | None) -> Scores:
        """None scores the float model itself."""
        exam = Exam(
            tracked(self._cases(outputs), "scoring", len(self)),
            lambda: self._whole(self._reference),
            self.labelled,
            self._picture,
            self._decode,
            self._masks,
            self._labels.get("offset", 0),
            self._labels.get("assumed_classes"),
        )
        # NaN in the outputs must fail the gate, not slip through a comparison.
        return {name: round(value, 6) if math.isfinite(value) else 0.0 for name, value in self._metric(exam).items()}

    def _cases(self, outputs: Iterable[Tensors] | None) -> Iterator[Case]:
        labels = self._labels.get("labels") or [None] * len(self)
        ours = None if outputs is None else self._whole(outputs)
        for reference, sample, label in zip(self._whole(self._reference), self._samples, labels, strict=True):
            yield Case(reference if ours is None else next(ours), reference, sample, label)

    def _whole(self, outputs: Iterable[Tensors]) -> Iterator[Tensors]:
        """With the part of the model that was cut off."""
        return map(self._tail, outputs) if self._tail else iter(outputs)

    def _decode(self, outputs: Tensors) -> Array:
        if self._decoder is None:
            return next(iter(outputs.values()))
        size = (self._picture.width, self._picture.height) if self._picture else (0, 0)
        return np.asarray(self._decoder(outputs, *size))


def _own_metric(reference: str, function: Callable[..., Any]) -> Callable[[Exam], Scores]:
    def score(exam: Exam) -> Scores:
        values = []
        for case in exam.cases:
            value = function(case.outputs, case.reference, case.label)
            if not isinstance(value, int | float | np.number | np.bool_) or not 0 <= float(value) <= 1:
                raise BuildError(
                    f"{reference} gave {value!r:.60} for {case.sample['name']}.",
                    "Return a number from 0 to 1.",
                )
            values.append(float(value))
        return {reference.partition(":")[2]: float(np.mean(values))}

    return score
