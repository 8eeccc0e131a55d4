"""Measures a model's outputs on recordings.

The task scores each window as it would any sample, but a recording is the unit of evidence: its windows, and those of
its quiet copy, are counted once and resampled together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.records.files import EvalFiles
from toolchain.records.reading import Scoring
from toolchain.validate.workers.evaluator import Evaluator, Outputs, numbered, rounded
from toolchain.validate.workers.outputs import float_doubt, form_checks
from toolchain.validate.workers.recordings import AT_LOW_VOLUME, Recording, recordings_of

MOST_HELD = 2**27  # bytes of one model's outputs that stay in memory. Reading a small row costs more than scoring it
POOLED = "answer"


def evaluator_for(data: EvalFiles, scoring: Scoring) -> Evaluator:
    """Makes the evaluator that suits a dataset's samples."""
    recordings = recordings_of(data)
    return (
        Evaluator(data, scoring)
        if recordings is None
        else RecordingEvaluator(data=data, scoring=scoring, recordings=recordings)
    )


class Volume:
    """The recordings as they are, or their quiet copies. Their rows follow one another."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.recordings = recordings
        self.rows = range(recordings[0].rows.start, recordings[-1].rows.stop)
        lengths = [len(each.rows) for each in recordings]
        self.recording_of_row = np.repeat(np.arange(len(recordings)), lengths)
        groups = np.array(numbered(each.sample.group for each in recordings))
        # A model that takes a whole clip has one row for each, and is scored as on any other samples.
        self.group_of_row = groups[self.recording_of_row] if max(lengths) > 1 else None

    def part_of(self, outputs: Outputs) -> Iterator[Tensors]:
        return islice(outputs(), self.rows.start, self.rows.stop)


class RecordingEvaluator(Evaluator):
    """Its `samples` are the recordings without their quiet copies, and its outputs have a row for each window."""

    def __init__(self, data: EvalFiles, scoring: Scoring, recordings: Sequence[Recording]) -> None:
        super().__init__(data, scoring)
        self._loud = Volume([each for each in recordings if not each.is_quiet])
        copies = [each for each in recordings if each.is_quiet]
        self._quiet = Volume(copies) if copies else None
        self._row_count = recordings[-1].rows.stop
        self.samples = [each.sample for each in self._loud.recordings]
        self.pictures = numbered(each.group for each in self.samples)
        self.windows = len(self._loud.rows)
        self._references = self._held(super().references)
        if self.reader.reading.is_generic and not self._own:  # nothing can read them
            self.labels = None

    def references(self) -> Iterator[Tensors]:
        return self._references()

    def score(self, outputs: Iterator[Tensors]) -> Measure:
        """Measures the metric alone, on the recordings as they are."""
        rows = [self.reader.kept(each) for each in islice(outputs, self._loud.rows.stop)]
        return self._headline(lambda: iter(rows))

    def baseline(self) -> Measure:
        measure = self._headline(self.references)
        doubt = measure.doubt
        if self._has_truth and self._loud.group_of_row is not None:
            agreement = self._agreement_at(self._loud, self.references)
            doubt = doubt or (agreement.doubt if agreement else None)
        if self._quiet and not self._has_truth:
            measure = _worse_of(measure, measure)
        return replace(measure, doubt=doubt or float_doubt(self._loud.part_of(self.references)))

    def examine(self, outputs: Outputs) -> Measure:
        """Measures the metric, and makes every check at both volumes. Without labels, the worse volume counts."""
        outputs = self._held(outputs)
        checks = list(form_checks(zip(outputs(), self.references(), strict=True), self._row_count))
        measure = self._headline(outputs)
        checks += self._checks_at(self._loud, outputs, None if self._has_truth else measure)
        if self._quiet:
            quiet = None if self._has_truth else self._agreement_at(self._quiet, outputs)
            of_quiet = self._checks_at(self._quiet, outputs, quiet)
            checks += [replace(each, name=f"{each.name}, {AT_LOW_VOLUME}") for each in of_quiet]
            if quiet:
                measure = _worse_of(measure, quiet)
        return replace(measure, checks=checks)

    @property
    def _has_truth(self) -> bool:
        """Whether the score is of something other than the agreement with the float model."""
        return bool(self.labels or self._own)

    def _headline(self, outputs: Outputs) -> Measure:
        if self._own:
            return self._by_own_metric(self._loud, outputs)
        if self.labels is None:
            return self._by_window(self._loud, outputs, None)
        if self.labels.spans:
            return self._by_window(self._loud, outputs, self._labels_of_windows)
        return self._by_file(outputs)

    def _checks_at(self, volume: Volume, outputs: Outputs, agreement: Measure | None) -> Iterator[Check]:
        """Yields the checks at one volume. Where no `agreement` is given for the score, it becomes a check too."""
        count = len(set(self.pictures))
        is_like_pictures = volume is self._loud and volume.group_of_row is None
        if agreement is None:
            agreement = self._agreement_at(volume, outputs)
            if agreement and agreement.scale.unit is None and not is_like_pictures:
                yield agreement.as_check("the answers of all windows", count=count)
        if agreement:
            yield from agreement.checks
        if self._own and volume is self._quiet:
            drop = self._by_own_metric(volume, self.references).headline - self._by_own_metric(volume, outputs).headline
            kept = Measure.of_means(kept=[min(1.0, 1 - drop)])
            yield kept.as_check(self._own.name, count=count)
        yield from self._checks_of_values(volume.part_of(outputs), volume.part_of(self.references), samples=count)

    def _agreement_at(self, volume: Volume, outputs: Outputs) -> Measure | None:
        """Measures the task's agreement with the float model. Beside a user's metric, it may not be able to."""
        if not self._own:
            return self._by_window(volume, outputs, None)
        if not self.reader.has_answers:
            return None
        try:
            return self._by_window(volume, outputs, None)
        except BuildError as error:
            print(error)
            return None

    def _by_window(self, volume: Volume, outputs: Outputs, labels: Sequence[Any] | None) -> Measure:
        """Applies the task's metric to the windows. With `labels`, it leaves out those that have none."""
        scored = np.array([True] * len(volume.rows) if labels is None else [each is not None for each in labels])
        if not scored.any():
            raise BuildError("No window of the validation set lies in a labelled span.", "Check the labels' times.")
        cases = (case for case, wanted in zip(self._windows(volume, outputs, labels), scored, strict=True) if wanted)
        groups = None if volume.group_of_row is None else volume.group_of_row[scored]
        data = replace(self._of_cases(cases), labelled=labels is not None, recordings=groups)
        return _by_recording(rounded(self._metric(data)), volume.recording_of_row[scored])

    def _by_own_metric(self, volume: Volume, outputs: Outputs) -> Measure:
        labels: list[Any] = []
        for each in volume.recordings:
            labels += each.spans_of_windows() if self.labels and self.labels.spans else [each.label] * len(each.rows)
        measure = self._measure(self._of_cases(self._windows(volume, outputs, labels)))
        return _by_recording(measure, volume.recording_of_row)

    def _by_file(self, outputs: Outputs) -> Measure:
        """Applies the task's metric to one answer for each recording, which is held against the file's label."""
        theirs = self._pooled(self.references)
        ours = theirs if outputs == self.references else self._pooled(outputs)
        cases = [
            Case(outputs=ours[at], reference=theirs[at], sample=each.sample, label=each.label)
            for at, each in enumerate(self._loud.recordings)
        ]
        data = replace(self._of_cases(iter(cases)), references=lambda: iter(theirs), decode=lambda each: each[POOLED])
        return self._measure(data)

    def _pooled(self, outputs: Outputs) -> list[Tensors]:
        answers = map(self.reader.decode, self._loud.part_of(outputs))
        return [{POOLED: self.reader.pooled(list(islice(answers, len(each.rows))))} for each in self._loud.recordings]

    @cached_property
    def _labels_of_windows(self) -> list[Any]:
        spans = [labels for each in self._loud.recordings for labels in each.spans_of_windows()]
        return self.reader.labels_of_windows(spans, self.reader.decode(next(self.references())))

    def _windows(self, volume: Volume, outputs: Outputs, labels: Sequence[Any] | None) -> Iterator[Case]:
        pairs = zip(volume.part_of(outputs), volume.part_of(self.references), strict=True)
        for at, (ours, theirs) in enumerate(pairs):
            yield Case(
                outputs=ours,
                reference=theirs,
                sample=volume.recordings[volume.recording_of_row[at]].sample,
                label=None if labels is None else labels[at],
                pixels=self._pixels(volume.rows[at]) if self._pixels else None,
            )

    def _of_cases(self, cases: Iterator[Case]) -> MetricInput:
        """Its references are of both volumes, so that a task reads the outputs of both alike."""
        return MetricInput.of(
            cases,
            references=self.references,
            reader=self.reader,
            labels=self.labels,
            masks=self._masks,
        )

    def _held(self, outputs: Outputs) -> Outputs:
        """Keeps outputs in memory if they are small."""
        row_bytes = sum(each.nbytes for each in next(outputs()).values())
        if row_bytes * self._row_count > MOST_HELD:
            return outputs
        rows = list(outputs())
        return lambda: iter(rows)


def _by_recording(measure: Measure, recording_of_case: Array) -> Measure:
    """Makes a measure of windows take how often each recording is drawn."""

    def weighted(times: Array) -> float:
        of_cases = times[recording_of_case]
        return measure.weighted(of_cases) if of_cases.any() else np.nan

    return replace(measure, weighted=weighted)


def _worse_of(loud: Measure, quiet: Measure) -> Measure:
    """Joins the agreements at the two volumes into one, which is that of the worse."""
    metric = next(iter(loud.scores))
    scores = {
        **loud.scores,
        metric: min(loud.headline, quiet.headline),
        f"{metric} at full volume": loud.headline,
        f"{metric} {AT_LOW_VOLUME}": quiet.headline,
    }
    worst = loud.worst
    if quiet.headline < loud.headline:
        worst = f"{quiet.worst or metric} {AT_LOW_VOLUME}"
    return replace(
        loud,
        scores=scores,
        weighted=lambda times: min(loud.weighted(times), quiet.weighted(times)),
        worst=worst,
    )
