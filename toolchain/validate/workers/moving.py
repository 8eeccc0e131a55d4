"""Runs the float model on images that have been moved, so that its task can check that the answers move too."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.contract import Picture
from toolchain.validate.workers.feedings import FloatModel

LONGEST_MOVE = 32  # pixels. A whole number of a detector's cells, so that a sound one follows almost exactly

Move = tuple[int, int]  # pixels to the right, and down
MovementCheck = Callable[[OutputReader, Iterable[tuple[Tensors, Tensors]], Move], Check]


class MovingTrial:
    """The float model's outputs for some images, as they are and after two moves."""

    def __init__(self, model: FloatModel, *, rows: Sequence[int], check: MovementCheck) -> None:
        self._check = check
        feeding = model.declared
        samples = model.samples(rows)
        self.unmoved = list(model.outputs(samples, feeding))

        right = _move_along(feeding.picture.width)
        down = _move_along(feeding.picture.height)
        self._moved: dict[Move, list[Tensors]] = {}
        # One move alone would let x pass for y, or take boxes that huddle in a corner out of the picture.
        for move in ((right, down), (right, -down)):
            moved = {row: _all_moved(each, move, model.pictures) for row, each in samples.items()}
            self._moved[move] = list(model.outputs(moved, feeding))

    def worst_check(self, reader: OutputReader) -> Check:
        """Checks how well this reader's answers follow the move that they follow least."""
        checks = (
            self._check(reader, zip(self.unmoved, outputs, strict=True), move) for move, outputs in self._moved.items()
        )
        return min(checks, key=lambda each: (each.passed, each.value))


def _move_along(side: int) -> int:
    """Returns the longest move that is at most a quarter of the side."""
    move = LONGEST_MOVE
    while move > max(side / 4, 1):
        move //= 2
    return move


def _all_moved(sample: Tensors, move: Move, pictures: Mapping[str, Picture]) -> Tensors:
    """Moves every picture of a sample, since they may be views of one scene."""
    return sample | {name: _moved(sample[name], move, picture.pad) for name, picture in pictures.items()}


def _moved(pixels: Array, move: Move, pad: int) -> Array:
    """Moves NHWC pixels, and fills what they leave."""
    right, down = move
    margin = max(abs(right), abs(down))
    _, height, width, _ = pixels.shape
    padded = np.pad(pixels, [(0, 0), (margin, margin), (margin, margin), (0, 0)], constant_values=pad)
    top = margin - down
    left = margin - right
    return padded[:, top : top + height, left : left + width]
