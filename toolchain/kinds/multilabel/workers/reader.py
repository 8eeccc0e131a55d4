from collections.abc import Mapping
from typing import ClassVar

from toolchain.kinds.multilabel.board.answers import PRESENT
from toolchain.kinds.workers.reader import ClassReader


class ChanceReader(ClassReader):
    """Reads a probability for each class, which is present from one half on."""

    DEFAULTS: ClassVar[Mapping[str, float]] = {"min_score": PRESENT}
