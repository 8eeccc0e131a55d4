from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.multilabel.board.answers import PRESENT
from toolchain.kinds.workers.reader import ClassReader


class ChanceReader(ClassReader):
    """Reads a probability for each class, which is present from one half on."""

    DEFAULTS: ClassVar[Mapping[str, float]] = {"min_score": PRESENT}

    def pooled(self, answers: Sequence[Array]) -> Array:
        """Takes each class's highest score, since a recording has a class if any of its windows does."""
        return np.asarray(np.max(answers, axis=0))
