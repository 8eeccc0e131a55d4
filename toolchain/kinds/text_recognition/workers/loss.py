from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.text_recognition.board.decoders import steps_of
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import OutputReader

LEAST_CHANCE = 1e-4  # int8 rounds smaller ones to 0


def loss_for(reader: OutputReader, floats: Sequence[Tensors]) -> Loss:
    """Gives the loss of text, or that of plain values if the float model reads none."""
    if reader.built_in and any(len(reader.decode(each)) for each in floats):
        return LessLikelyText(reader, floats)
    return Loss(reader, floats)


class LessLikelyText(Loss):
    """A loss by how much less likely each symbol of the float model's text has become, at whichever step."""

    def __init__(self, reader: OutputReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._paths = [self._path(steps_of(each, reader.settings)) for each in floats]
        self._before = self._log_likelihoods(floats)
        self._beside = reader.compared_values(floats)

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        symbols = np.array([max(1, len(path) // 2) for path in self._paths[: len(outputs)]])
        changes = np.abs(self._log_likelihoods(outputs) - self._before[: len(outputs)]) / symbols
        return 1 - float(np.exp(-changes).mean())

    def values(self, outputs: Tensors) -> Tensors:
        return self._beside(outputs)

    def _path(self, steps: Array) -> Array:
        """Gives the classes that are read, with a blank around each."""
        best = steps.argmax(1)
        blank = self.reader.settings.blank % steps.shape[1]
        read = best[(np.diff(best, prepend=-1) != 0) & (best != blank)]
        return np.insert(read, range(len(read) + 1), blank)

    def _log_likelihoods(self, outputs: Sequence[Tensors]) -> Array:
        pairs = zip(outputs, self._paths, strict=False)
        return np.array([log_likelihood(steps_of(each, self.reader.settings), path) for each, path in pairs])


def log_likelihood(steps: Array, path: Array) -> float:
    """Computes how likely a path is, by CTC's forward algorithm. A blank between unlike symbols may be skipped."""
    chances = steps[:, path].clip(min=LEAST_CHANCE).astype(np.float64)
    may_skip = path[2:] != path[:-2]
    reached = chances[0].copy()
    reached[2:] = 0  # a path starts at its first blank or its first symbol
    total = 0.0
    for step in chances[1:]:
        size = reached.sum()
        total += np.log(size)
        before = reached / size
        reached = before.copy()
        reached[1:] += before[:-1]
        reached[2:] += np.where(may_skip, before[:-2], 0)
        reached *= step
    return float(total + np.log(max(reached[-2:].sum(), 1e-300)))
