from functools import cached_property

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.classes import Form
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import ClassChange, Disagreement

SHOWN = 3


class TopClasses(Differences):
    @cached_property
    def _form(self) -> Form:
        return Form.of(self.reader.decode(each).ravel() for each in self.references)

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        if self._form is Form.NUMBERS:
            return super().__call__(theirs, ours, truth)
        old, new = (self._form.probabilities(self.reader.decode(each).ravel()).astype(float) for each in (theirs, ours))
        moved = float(np.abs(old - new).sum() / 2)
        changed = old.argmax() != new.argmax()
        best = dict.fromkeys([old.argmax(), new.argmax(), *np.argsort(-np.maximum(old, new), kind="stable")[:4]])
        rows = [
            ClassChange(self.name_of(at), round(old[at], 3), round(new[at], 3), at == truth) for at in map(int, best)
        ]
        summary = f"{'Another answer' if changed else 'The same answer'}; {moved:.0%} of the probability moves"
        return Difference(int(changed) + moved, Disagreement(summary, classes=rows[:SHOWN]))
