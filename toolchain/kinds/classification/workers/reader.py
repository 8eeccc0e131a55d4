"""Reads one class for each sample, also where that is a whole recording."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.reader import ClassReader


class OneClassReader(ClassReader):
    """A single score is that of class 1 against class 0."""

    def pooled(self, answers: Sequence[Array]) -> Array:
        """Averages the classes' scores. A single score detects something, so it takes the highest."""
        if answers[0].dtype.kind != "f":
            numbers, counts = np.unique(answers, return_counts=True)
            return np.array([numbers[counts.argmax()]])
        if answers[0].size == 1:
            return np.asarray(np.max(answers, axis=0))
        return super().pooled(answers)

    def labels_of_windows(self, spans: Sequence[list[Any]], answer: Array) -> list[Any]:
        """Takes the class that fills most of a window. One without a span is left out, if it could be of several."""
        used = {number for each in spans for number in each}
        otherwise = None
        if answer.size == 1 and answer.dtype.kind == "f":
            otherwise = 0
        elif answer.size == 2 and len(used) == 1:
            otherwise = 1 - used.pop()
        return [each[0] if each else otherwise for each in spans]
