"""A detector's rows, with a mask after the class: logits on a grid that covers the input, row by row."""

from __future__ import annotations

from collections.abc import Mapping

from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError, Settings
from toolchain.board.tensors import stored
from toolchain.kinds.detection.board.decoders import Boxes
from toolchain.kinds.instance_segmentation.board.masks import with_logits


class Masks(Boxes):
    """The decoder of a head whose masks are weighted sums of prototypes, which are one of the outputs."""

    def __call__(self, outputs: Mapping[str, Array], width: int, height: int, settings: Settings) -> Array:
        about = self.head.prototypes
        assert about
        prototypes = stored(outputs, about.output)
        if about.channels_last:
            maps = prototypes.values.reshape(about.rows, about.columns, about.channels).transpose(2, 0, 1)
        else:
            maps = prototypes.values.reshape(about.channels, about.rows, about.columns)
        rows = super().__call__(outputs, width, height, settings)
        return with_logits(rows, prototypes._replace(values=maps), width, height)


def mask_logits(rows: Array, width: int, height: int) -> Array:
    """Gives the rows' logits as boxes x rows x columns, on a grid in the shape of an input of this size."""
    cells = rows.shape[1] - 6
    down = max(1, round((cells * height / width) ** 0.5))
    if not cells or cells % down:
        raise MisfitError(f"the {cells} values after each class are no grid in the shape of the input")
    return rows[:, 6:].reshape(len(rows), down, cells // down)
