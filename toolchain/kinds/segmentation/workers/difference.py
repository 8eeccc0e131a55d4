from functools import cached_property

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.segmentation.workers.masks import resized, score_maps
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import Disagreement


class ChangedRegions(Differences):
    @cached_property
    def _form(self) -> Form:
        return Form.of(map(self._maps, self.references))

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        old, new = (resized(self._form.answer(self._maps(each)), *self.reader.size) for each in (theirs, ours))
        share = float((old != new).mean())
        return Difference(share, Disagreement(f"{share:.1%} of the pixels change class"), old != new)

    def _maps(self, outputs: Tensors) -> Array:
        return score_maps(self.reader.decode(outputs), self.reader.picture)
