"""What recovery lowers: a smooth measure from 0 for the float model's answers to 1 for unrelated ones."""

from collections.abc import Sequence

from toolchain.board.arrays import Tensors
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.values import tallied
from toolchain.records.contract import takes_recordings

# The gate lets a model with two answers decide otherwise on only 3% of a recording's windows.
GOOD_FOR_TWO_ANSWERS = 0.03


class Loss:
    """The relative error of the worst output.

    A task subclasses it. It serves outputs of unknown meaning, and float answers that give a task nothing to go by.
    """

    good = 0.03  # up to which nothing more is tried

    def __init__(self, reader: OutputReader, floats: Sequence[Tensors]) -> None:
        self.reader = reader
        self.floats = floats

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        """Returns the loss of these outputs, which are for the first samples or for all."""
        tallies = tallied(zip(outputs, self.floats, strict=False))
        return max((each.error_by_size() for each in tallies), default=0)

    def tighten_for_two_answers(self) -> None:
        """Lowers the good loss for a model with two answers, if its samples are recordings."""
        if takes_recordings(self.reader.contract.inputs):
            self.good = min(self.good, GOOD_FOR_TWO_ANSWERS)

    def values(self, outputs: Tensors) -> Tensors:
        """Picks the outputs that are also compared value by value."""
        return outputs
