from collections.abc import Iterable
from itertools import chain

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form, is_clear
from toolchain.board.decoding import Settings
from toolchain.errors import BuildError
from toolchain.kinds.segmentation.workers.masks import score_maps
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import ClassReader

NARROWEST_MAP = 4  # cells, unless the map has about the picture's shape


class MapReader(ClassReader):
    """A reader whose answer is a map of scores for each class, or one map of their numbers."""

    def verify(self, references: Iterable[Tensors]) -> None:
        """Refuses a list of keypoints or boxes, which has as many axes as a map but does not cover a picture."""
        if (first := next(iter(references), None)) is None:
            return
        _, rows, columns = self.class_scores(first).shape
        width, height = self.size
        stretch = (rows / columns) / (height / width)
        if min(rows, columns) < NARROWEST_MAP and not 0.5 <= stretch <= 2:
            raise BuildError(
                f"An output of shape {list(self.decode(first).shape)} is no segmentation: "
                f"{columns} x {rows} cells are no map of a {width} x {height} picture.",
                'If it lists keypoints, set task = "pose", and if boxes, task = "detection". '
                "If another output is the map, name it first in `outputs`.",
            )

    def class_scores(self, outputs: Tensors) -> Array:
        return score_maps(self.decode(outputs), self.picture)

    def settings_for(self, references: Iterable[Tensors]) -> Settings:
        """Adds whether only the order of a pixel's scores counts. A single map is compared with a fixed value."""
        remaining = iter(references)
        first = next(remaining)
        settings = super().settings_for(chain([first], remaining))
        if self.decoder or len(self.class_scores(first)) == 1:
            return settings
        return settings._replace(ranks_only=True)

    def for_answers(self, outputs: Tensors, settings: Settings) -> tuple[Array, Settings]:
        if isinstance(outputs, Digest):
            settings = settings._replace(form=Form.NUMBERS.name)
        return self.decode(outputs), settings

    def digest(self, outputs: Tensors) -> Digest | None:
        """Keeps each pixel's class, and whether that is no near tie.

        A single map is kept whole, since one sample does not tell what it means.
        """
        if len(scores := self.class_scores(outputs)) == 1:
            return None
        form = Form.of([scores])
        classes = form.answer(scores).astype(np.min_scalar_type(len(scores)))
        return Digest.of(outputs, answer=classes, sure=is_clear(form.margin(scores)))
