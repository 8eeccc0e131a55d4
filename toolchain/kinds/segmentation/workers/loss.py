from collections.abc import Sequence

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.segmentation.workers.masks import Overlaps, score_maps
from toolchain.kinds.workers.loss import Loss
from toolchain.kinds.workers.reader import OutputReader


class ChangedPixels(Loss):
    """A loss by how little each class's region overlaps the float model's."""

    def __init__(self, reader: OutputReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._form = Form.of(map(self._maps, floats))
        self._answers = [self._form.answer(self._maps(each)) for each in floats]

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        overlaps = Overlaps()
        for ours, theirs in zip(outputs, self._answers, strict=False):
            overlaps.add(self._form.answer(self._maps(ours)), theirs.clip(min=0))
        return 1 - overlaps.weighted()

    def _maps(self, outputs: Tensors) -> Array:
        return score_maps(self.reader.decode(outputs), self.reader.picture)
