import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form, is_clear
from toolchain.kinds.segmentation.workers.masks import score_maps
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import ClassReader


class MapReader(ClassReader):
    def class_scores(self, outputs: Tensors) -> Array:
        return score_maps(self.decode(outputs), self.picture)

    def digest(self, outputs: Tensors) -> Digest | None:
        """Each pixel's class, and whether that is no near tie. One sample does not tell what a single map means."""
        if len(scores := self.class_scores(outputs)) == 1:
            return None
        form = Form.of([scores])
        classes = form.answer(scores).astype(np.min_scalar_type(len(scores)))
        return Digest.of(outputs, answer=classes, sure=is_clear(form.margin(scores)))
