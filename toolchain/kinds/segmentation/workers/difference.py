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
        is_changed = self._classes(theirs) != self._classes(ours)
        share = float(is_changed.mean())
        shown = Disagreement(f"{share:.1%} of the pixels change class")
        return Difference(amount=share, shown=shown, changed_pixels=is_changed)

    def _classes(self, outputs: Tensors) -> Array:
        """Gives the class of each of the input's pixels."""
        width, height = self.reader.size
        return resized(self._form.answer(self._maps(outputs)), width, height)

    def _maps(self, outputs: Tensors) -> Array:
        return score_maps(self.reader.decode(outputs), self.reader.picture)
