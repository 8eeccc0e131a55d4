"""What the report shows of a sample: the float model's picture beside the variant's."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.board.drawing import side_by_side
from toolchain.data.workers.pieces import Pieces
from toolchain.kinds.image_to_image.board.pictures import DEPTH, finished, join
from toolchain.kinds.image_to_image.workers.fidelity import as_levels, squared_error
from toolchain.kinds.image_to_image.workers.loss import comparable
from toolchain.kinds.image_to_image.workers.targets import in_channels
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.explanation import Disagreement

DETAIL = 200  # pixels along each side of what is shown of a tiled picture, since shrinking would hide its errors


class ChangedLevels(Differences):
    def __init__(self, reader: OutputReader, references: Iterable[Tensors], names: Sequence[str]) -> None:
        super().__init__(reader, references, names)
        reader.verify(references)

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        error = math.sqrt(squared_error(*comparable(self.reader, ours, theirs)))
        summary = f"The output of the float model, and then of the built one. They differ by {error:.1f} levels of 255."
        return Difference(error, Disagreement(summary, shows_outputs=True))

    def picture(self, theirs: Tensors, ours: Tensors, pixels: Sequence[Array]) -> Array:
        framing = self.reader.picture
        assert framing
        width, height = theirs.size if isinstance(theirs, Pieces) else self.reader.size
        scene = Scene(width=width, height=height, picture=framing, settings=self.reader.settings)
        seen = join(pixels, width, height, framing)
        both = [finished(self.reader.decode(each), seen, scene) for each in (theirs, ours)]
        if scene.settings.meaning == DEPTH:
            both = as_levels(both, like=both[0])
        if framing.resize == "tile":
            place = _most_changed(np.square(both[0] - both[1]).sum(axis=2))
            both = [each[place] for each in both]
        return side_by_side([np.rint(in_channels(np.nan_to_num(each), 3)).astype(np.uint8) for each in both])


def _most_changed(errors: Array) -> tuple[slice, slice]:
    """Finds the square in which the errors add up to most, among squares that overlap by half."""
    height, width = errors.shape
    tops = range(0, max(height - DETAIL, 0) + 1, DETAIL // 2)
    lefts = range(0, max(width - DETAIL, 0) + 1, DETAIL // 2)
    places = [(slice(top, top + DETAIL), slice(left, left + DETAIL)) for top in tops for left in lefts]
    return max(places, key=lambda place: errors[place].sum())
