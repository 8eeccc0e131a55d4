from functools import cached_property

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.classes import Form
from toolchain.kinds.multilabel.board.answers import chances_of
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import ClassChange, Disagreement

SHOWN = 3


class ChangedClasses(Differences):
    @cached_property
    def _form(self) -> Form:
        return Form.of(self.reader.decode(each).ravel() for each in self.references)

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        old, new = (chances_of(self.reader.decode(each), self._form) for each in (theirs, ours))
        before, after = (each > self.reader.settings.min_score for each in (old, new))
        amounts = np.abs(old - new) + (before != after)
        labelled = truth if isinstance(truth, list) else []
        rows = [
            ClassChange(self.name_of(at), round(float(old[at]), 3), round(float(new[at]), 3), at in labelled)
            for at in np.argsort(-amounts, kind="stable")[:SHOWN].tolist()
        ]
        summary = f"{(before & ~after).sum()} lost, {(after & ~before).sum()} new, {(before & after).sum()} kept"
        return Difference(float(amounts.sum()), Disagreement(summary, classes=rows))
