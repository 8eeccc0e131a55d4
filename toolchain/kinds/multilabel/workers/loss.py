from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.classes import Form
from toolchain.kinds.multilabel.board.answers import chances_of
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import OutputReader


class MovedChances(Loss):
    """How much the classes' probabilities move, relative to how much probability there is."""

    good = 0.05

    def __init__(self, reader: OutputReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._form = Form.of(reader.decode(each).ravel() for each in floats)
        self._before = np.array([chances_of(reader.decode(each), self._form) for each in floats])
        if self._before[0].size == 1:
            self.tighten_for_two_answers()

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        after = np.array([chances_of(self.reader.decode(each), self._form) for each in outputs])
        before = self._before[: len(after)]
        return float(np.abs(after - before).sum() / max(1.0, (after + before).sum()))
