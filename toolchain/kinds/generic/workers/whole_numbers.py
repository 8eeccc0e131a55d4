"""Where a variant's whole numbers differ from the float model's: here and there, or throughout some part."""

from collections import Counter

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.checks import Check, alike

KEPT = 0.5  # the share of a part's values below which it is lost


class Changes:
    """Counts the changes in one output, by their place and by the float model's number."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._samples = 0
        self._by_place = np.zeros(shape, np.int64)
        self._samples_with = Counter[int]()
        self._given = Counter[int]()
        self._changed = Counter[int]()

    def add(self, ours: Array, theirs: Array) -> None:
        differs = ours != theirs
        self._samples += 1
        self._by_place += differs
        given = _counted(theirs)
        self._samples_with.update(given.keys())
        self._given.update(given)
        self._changed.update(_counted(theirs[differs]))

    @property
    def are_scattered(self) -> bool:
        """Whether no row, column, channel or number is lost. One among many hardly shows in the share of all."""
        return not (self._loses_a_place() or self._loses_a_number())

    def _loses_a_place(self) -> bool:
        kept = 1 - self._by_place / self._samples
        for axis, length in enumerate(kept.shape):
            if kept.size and np.moveaxis(kept, axis, 0).reshape(length, -1).mean(axis=1).min() < KEPT:
                return True
        return False

    def _loses_a_number(self) -> bool:
        checks = (
            Check(
                name=str(number),
                value=1 - self._changed[number] / given,
                least=KEPT,
                count=self._samples_with[number],
                variance=None,
            )
            for number, given in self._given.items()
        )
        return not all(each.passed for each in alike(checks))


def _counted(values: Array) -> dict[int, int]:
    numbers, counts = np.unique(values, return_counts=True)
    return dict(zip(numbers.tolist(), counts.tolist(), strict=True))
