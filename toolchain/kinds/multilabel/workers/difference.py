from functools import cached_property

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.multilabel.board.answers import chances_of
from toolchain.kinds.workers.difference import Difference, Differences, LaneTitle
from toolchain.records.explanation import ClassChange, Disagreement

SHOWN = 3


class ChangedClasses(Differences):
    """Shows which of a sample's classes were lost, and which are new."""

    @cached_property
    def _form(self) -> Form:
        return Form.of(self.reader.decode(each).ravel() for each in self.references)

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        before = self.scores(theirs)
        after = self.scores(ours)
        was_present = before > self.reader.settings.min_score
        is_present = after > self.reader.settings.min_score

        amounts = np.abs(before - after)
        amounts[was_present != is_present] += 1  # so a changed decision ranks above any changed probability
        labelled = truth if isinstance(truth, list) else []
        changes = [
            ClassChange(
                label=self.name_of(number),
                before=round(float(before[number]), 3),
                after=round(float(after[number]), 3),
                is_true=number in labelled,
            )
            for number in np.argsort(-amounts, kind="stable")[:SHOWN].tolist()
        ]

        lost = (was_present & ~is_present).sum()
        new = (is_present & ~was_present).sum()
        kept = (was_present & is_present).sum()
        return Difference(float(amounts.sum()), Disagreement(f"{lost} lost, {new} new, {kept} kept", classes=changes))

    def scores(self, outputs: Tensors) -> Array:
        return chances_of(self.reader.decode(outputs), self._form)

    def lane(self, position: int, outputs: Tensors) -> LaneTitle:
        return LaneTitle(name=self.name_of(position), number=position, threshold=self.reader.settings.min_score)
