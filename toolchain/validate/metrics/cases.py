"""What a metric is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.contract import Picture
from toolchain.data.records import Array, Tensors

Scores = dict[str, float]


@dataclass(frozen=True)
class Case:
    outputs: Tensors
    reference: Tensors  # the float model's outputs
    sample: Mapping[str, Any]
    label: Any  # None in a dataset without labels


@dataclass(frozen=True)
class Exam:
    cases: Iterable[Case]
    references: Callable[[], Iterator[Tensors]]
    labelled: bool
    picture: Picture | None
    decode: Callable[[Tensors], Array]
    masks: Mapping[str, Path]
    label_offset: int = 0
    assumed_classes: int | None = None  # how many names were numbered by sorting them

    def threshold(self) -> float:
        """Between no and yes, for a single score: one half of a probability, or zero of a logit."""
        decoded = map(self.decode, self.references())
        return 0.5 if all(np.all((values >= 0) & (values <= 1)) for values in decoded) else 0.0
