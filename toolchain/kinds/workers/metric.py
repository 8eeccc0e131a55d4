"""What a metric is given, and what it gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import Settings
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.scale import SHARE, UNLABELLED_DROP, Scale
from toolchain.records.contract import Picture
from toolchain.records.dataset import Labels, Sample

FEWEST_ALIKE = 8  # samples with one and the same answer, before that is suspicious


@dataclass(frozen=True)
class Measure:
    """What a metric finds of one model on one dataset."""

    scores: dict[str, float]  # the headline first
    weighted: Callable[[Array], float]  # the headline, had each sample been drawn so many times
    checks: Sequence[Check] = ()  # against the float model
    # Of the float model alone:
    doubt: str | None = None  # why a gate could hardly fail
    confusions: Sequence[tuple[int, int]] = ()  # for each labelled object, its class and the model's answer
    worst: str | None = None  # of a variant: the score that explains its headline
    scale: Scale = SHARE  # of the headline

    @property
    def headline(self) -> float:
        return next(iter(self.scores.values()))

    def as_check(self, name: str, *, count: int) -> Check:
        """Turns an agreement with the float model into a check, with the limit that it would have as a score."""
        least = 1 - (self.scale.usual_drop or UNLABELLED_DROP)
        return Check(name=name, value=self.headline, least=round(least, 6), count=count)

    @classmethod
    def of_means(cls, **values: ArrayLike) -> Self:
        """Makes the measure of scores that are means over the samples. Each keyword has a value for each sample."""
        columns = {name: np.asarray(column, float) for name, column in values.items()}
        first = next(iter(columns.values()))
        means = {name: float(column.mean()) for name, column in columns.items()}
        return cls(scores=means, weighted=lambda times: float(np.average(first, weights=times)))


@dataclass(frozen=True)
class Case:
    """One sample, with both models' outputs for it."""

    outputs: Tensors
    reference: Tensors  # the float model's outputs
    sample: Sample
    label: Any  # None in a dataset without labels
    pixels: Sequence[Array] | None = None  # of each run, in RGB or gray. Only a task that `gives_picture` gets them


@dataclass(frozen=True)
class MetricInput:
    """All that a metric is given. `cases` can be gone through only once."""

    cases: Iterable[Case]
    references: Callable[[], Iterator[Tensors]]
    labelled: bool
    picture: Picture | None
    decode: Callable[[Tensors], Array]
    masks: Mapping[str, Path]
    label_offset: int = 0
    assumed_classes: int | None = None  # how many names were numbered by sorting them
    settings: Settings = Settings()  # noqa: RUF009 - a tuple
    recordings: Array | None = None  # where the cases are windows: the number of each one's recording

    @classmethod
    def of(
        cls,
        cases: Iterable[Case],
        references: Callable[[], Iterator[Tensors]],
        reader: OutputReader,
        labels: Labels | None,
        masks: Mapping[str, Path],
    ) -> Self:
        """Makes the input for cases that this reader decodes."""
        return cls(
            cases=cases,
            references=references,
            labelled=labels is not None,
            picture=reader.picture,
            decode=reader.decode,
            masks=masks,
            label_offset=labels.offset if labels else 0,
            assumed_classes=len(labels.names) if labels and labels.names else None,
            settings=reader.settings,
        )

    def decoded(self) -> Iterator[tuple[Case, Array, Array]]:
        """Yields each case, with the variant's answer and the float model's."""
        for case in self.cases:
            theirs = self.decode(case.reference)
            ours = theirs if case.outputs is case.reference else self.decode(case.outputs)
            yield case, ours, theirs
