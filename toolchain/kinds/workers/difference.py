"""How one sample's answer differs between the float model and a variant, for the report."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from toolchain.board.arrays import Array, Tensors
from toolchain.board.selftest import distance
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.explanation import Disagreement


class Difference(NamedTuple):
    """How one sample's answer changed."""

    amount: float  # by which samples are ranked
    shown: Disagreement
    changed_pixels: Array | None = None


class LaneTitle(NamedTuple):
    """What a score that is drawn over time stands for."""

    name: str
    number: int | None = None  # of its class, if it is a class's probability
    threshold: float | None = None


class Differences:
    """Describes how samples changed. A task subclasses it, and this class serves outputs of unknown meaning."""

    def __init__(self, reader: OutputReader, references: Iterable[Tensors], names: Sequence[str]) -> None:
        self.reader = reader
        self.references = references
        self._names = names

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        error, name = max((distance([ours[name]], [theirs[name]]), name) for name in theirs if name in ours)
        return Difference(error, Disagreement(f"{name} is off by {error:.1%}"))

    def picture(self, theirs: Tensors, ours: Tensors, pixels: Sequence[Array]) -> Array | None:
        """Gives an RGB picture to show in place of the input's `pixels`, which are those of each run."""
        return None

    def scores(self, outputs: Tensors) -> Array:
        """Returns one window's values, of which the report draws a few over time."""
        return next(iter(outputs.values())).ravel()

    def lane(self, position: int, outputs: Tensors) -> LaneTitle:
        """Says what the value at this position is, in the `scores` of outputs like these."""
        name, values = next(iter(outputs.items()))
        return LaneTitle(name=name if values.size == 1 else f"{name}[{position}]")

    def name_of(self, number: float) -> str:
        """Returns a class's name. Of several synonyms, as ImageNet has them, it takes the first."""
        if 0 <= number < len(self._names):
            return self._names[int(number)].partition(",")[0]
        return f"class {int(number)}"
