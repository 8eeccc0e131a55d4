"""Whether a model's answers, read in some way, behave as its task's answers must.

A task's `verdict` takes its reader and some `Views`, and gives a `Verdict`. It needs no labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.metric import Measure


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a task makes of the answers that one reading gives."""

    agreements: Sequence[Array]  # for each image that was looked at, a value from 0 to 1 for each thing found in it
    doubt: str | None = None  # why the reading is not shown to be good, as a clause: "its boxes do not move"
    is_refuted: bool = False  # it is shown to be wrong. A doubt alone says that the images hold too little to tell

    @property
    def has_support(self) -> bool:
        """Whether something was found, and behaved as it should."""
        return not self.is_refuted and any(map(len, self.agreements))

    def measure(self) -> Measure:
        """Gives the mean agreement, by which readings are ranked."""
        sums = np.array([each.sum() for each in self.agreements])
        counts = np.array([len(each) for each in self.agreements])

        def mean(times: Array) -> float:
            return float(times @ sums / max(times @ counts, 1))

        return Measure(scores={"agreement": mean(np.ones(len(sums)))}, weighted=mean)
