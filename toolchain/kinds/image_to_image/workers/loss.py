"""What recovery lowers: the error that quantizing adds to the picture, against the error that would do no harm."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import CHANGE, DEPTH
from toolchain.kinds.image_to_image.workers.fidelity import as_levels, squared_error
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import OutputReader


class AddedError(Loss):
    """A loss that is just good at the contract's harmless error, and nears 1 for unrelated pictures."""

    good = 0.1

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        levels = self.reader.contract.levels
        if levels is None or levels.harmless_error is None:
            return super().__call__(outputs)
        pairs = zip(outputs, self.floats, strict=False)
        error = float(np.mean([squared_error(*comparable(self.reader, ours, theirs)) for ours, theirs in pairs]))
        halfway = levels.harmless_error**2 * (1 - self.good) / self.good
        return error / (error + halfway)


def comparable(reader: OutputReader, ours: Tensors, theirs: Tensors) -> list[Array]:
    """Decodes a variant's outputs and the float model's, so that they differ as their pictures would."""
    found = [reader.decode(ours), reader.decode(theirs)]
    if reader.settings.meaning == DEPTH:
        return as_levels(found, like=found[1])
    if reader.settings.meaning == CHANGE:
        return found
    return [each.astype(np.float32).clip(0, WHITE) for each in found]
