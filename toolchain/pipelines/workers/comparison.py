"""Compares a built pipeline's answers with the float one's, and with its pictures' texts where those are known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.crops import Join
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Measure
from toolchain.pipelines.workers.findings import findings_of, last_stages
from toolchain.pipelines.workers.scores import Tally, against_labels, agreement_for
from toolchain.pipelines.workers.texts import Line
from toolchain.validate.workers.accuracy import Comparison

SAME_ANSWERS = 0.9  # the least agreement of a last stage, where that is not the metric
SAME_OBJECTS = 0.9


class PipelineScoring:
    """Compares a built pipeline with the float one, picture by picture.

    The metric is that of the stage that comes last. Any other stage that hands nothing on is checked beside it.
    """

    def __init__(
        self, tasks: Mapping[str, str], joins: Mapping[str, Join], texts: Sequence[Sequence[Line]] | None = None
    ) -> None:
        """Starts an empty comparison.

        `tasks` and `joins` are by stage. `texts` has the labelled lines of each picture.
        """
        self.last = list(joins)[-1]
        self._joins = joins
        self._agreements = {stage: agreement_for(tasks[stage]) for stage in last_stages(joins)}
        self._texts = texts
        self._read_built = Tally()
        self._read_float = Tally()

    def add(self, ours: list[Answer], theirs: list[Answer]) -> None:
        """Adds the next picture's answers: the built pipeline's, and the float one's."""
        for stage, agreement in self._agreements.items():
            agreement.add(findings_of(ours, stage, self._joins), findings_of(theirs, stage, self._joins))
        if self._texts is not None:
            wanted = self._texts[len(self._read_built.earned)]
            self._read_built.add_errors(against_labels(findings_of(ours, self.last, self._joins), wanted))
            self._read_float.add_errors(against_labels(findings_of(theirs, self.last, self._joins), wanted))

    @property
    def rows(self) -> Array:
        """Marks the pictures that are evidence. One in which nothing is found, or to be found, is none."""
        if self._texts is None:
            return self._agreements[self.last].tally().counts
        return np.asarray(self._read_built.counts | self._read_float.counts)

    def comparison(self, pictures: Sequence[str], *, is_float32: bool) -> Comparison:
        """Returns the scores of all that was added. `pictures` has one name for all the copies of a picture."""
        rows = self.rows
        agreement = self._agreements[self.last]
        ours = agreement.tally().measure("agreement", rows)
        floats = Measure.of_means(agreement=np.ones(rows.sum()))
        details = agreement.details()
        if self._texts is not None:
            details = ours.scores
            ours = self._read_built.measure("char_accuracy", rows)
            floats = self._read_float.measure("char_accuracy", rows)
        details = {name: round(value, 6) for name, value in details.items()}
        return Comparison(
            floats=replace(floats, scores=floats.scores | dict.fromkeys(details, 1.0)),
            ours=replace(ours, scores=ours.scores | details, checks=list(self._checks())),
            pictures=np.unique(np.array(pictures)[rows], return_inverse=True)[1].tolist(),
            is_labelled=self._texts is not None,
            has_equal_outputs=lambda: is_float32,
        )

    def _checks(self) -> Iterator[Check]:
        for stage, agreement in self._agreements.items():
            yield Check.of_mean(f"{stage}, objects found again", agreement.found.scores, SAME_OBJECTS)
            if stage != self.last or self._texts is not None:
                yield Check.of_mean(f"{stage}, answers given again", agreement.tally().scores, SAME_ANSWERS)
