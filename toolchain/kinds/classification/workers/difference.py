from functools import cached_property

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.workers.difference import Difference, Differences, LaneTitle
from toolchain.records.explanation import ClassChange, Disagreement

SHOWN = 3


class TopClasses(Differences):
    """Shows how the probabilities of a sample's likeliest classes changed."""

    @cached_property
    def _form(self) -> Form:
        return Form.of(self.reader.decode(each).ravel() for each in self.references)

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        if self._form is Form.NUMBERS:
            return super().__call__(theirs, ours, truth)
        before = self._probabilities(theirs)
        after = self._probabilities(ours)
        likeliest = np.argsort(-np.maximum(before, after), kind="stable")[: SHOWN + 1].tolist()
        shown = list(dict.fromkeys([int(before.argmax()), int(after.argmax()), *likeliest]))[:SHOWN]
        changes = [
            ClassChange(
                label=self.name_of(number),
                before=round(before[number], 3),
                after=round(after[number], 3),
                is_true=number == truth,
            )
            for number in shown
        ]

        moved = float(np.abs(before - after).sum() / 2)
        if before.argmax() == after.argmax():
            amount = moved
            summary = f"The same answer; {moved:.0%} of the probability moves"
        else:
            amount = 1 + moved  # so it ranks above every sample that keeps its answer
            summary = f"Another answer; {moved:.0%} of the probability moves"
        return Difference(amount, Disagreement(summary, classes=changes))

    def scores(self, outputs: Tensors) -> Array:
        """Returns each class's probability. Of two classes it gives only the second's, since the first's mirrors it."""
        probabilities = self._probabilities(outputs)
        return probabilities[1:] if len(probabilities) == 2 else probabilities

    def lane(self, position: int, outputs: Tensors) -> LaneTitle:
        if self._form is Form.NUMBERS:
            return LaneTitle(name="class")
        if len(self._probabilities(outputs)) == 2:
            return LaneTitle(name=self.name_of(1), number=1, threshold=0.5)
        return LaneTitle(name=self.name_of(position), number=position)

    def _probabilities(self, outputs: Tensors) -> Array:
        return self._form.probabilities(self.reader.decode(outputs).ravel()).astype(float)
