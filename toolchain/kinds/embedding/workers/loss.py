from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.embedding.workers.vectors import centred_cosines
from toolchain.kinds.workers.loss import Loss


class TurnedEmbeddings(Loss):
    """One minus the mean centred cosine to the float model's embeddings."""

    good = 0.01

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        ours = self._embeddings(outputs)
        theirs = self._embeddings(self.floats[: len(outputs)])
        if not theirs.std(0).any():  # equal embeddings have no direction once they are centred
            return super().__call__(outputs)
        return 1 - float(centred_cosines(ours, theirs).mean())

    def _embeddings(self, samples: Sequence[Tensors]) -> Array:
        return np.array([self.reader.decode(each).ravel() for each in samples])
