from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.classes import Form
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import OutputReader


class MovedProbability(Loss):
    """The mean share of a sample's probability that goes to other classes."""

    good = 0.08

    def __init__(self, reader: OutputReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._answers = [reader.decode(each).ravel() for each in floats]
        self._form = Form.of(self._answers)
        if self._form is not Form.NUMBERS and self._answers[0].size <= 2:
            self.tighten_for_two_answers()

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        pairs = zip(map(self.reader.decode, outputs), self._answers, strict=False)
        return float(np.mean([self._form.moved(ours.ravel(), theirs) for ours, theirs in pairs]))
