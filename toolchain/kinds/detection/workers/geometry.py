"""What an object is beside its box, and how alike two are in that."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError, Settings
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.objects import Box
from toolchain.records.contract import Picture
from toolchain.records.explanation import DrawnBox


class Agreement(NamedTuple):
    """How well two models agree in one respect on the objects that both find. A value of 1 is full agreement."""

    name: str
    values: Array
    least: float  # for their mean


class Geometry:
    """The geometry of plain boxes. Rows are in the input's pixels, and labels in the image's."""

    ROW: ClassVar[str] = "left, top, right, bottom, score, class"

    def __init__(self, picture: Picture, settings: Settings) -> None:
        self.picture = picture
        self.settings = settings

    def takes(self, columns: int) -> bool:
        """Says whether so many columns may follow a row's class."""
        return columns == 0

    def verify(self, confident: Array) -> None:
        """Raises a MisfitError if the float model's objects make no sense."""
        if (confident[:, 5] != confident[:, 5].round()).any():
            raise MisfitError("the classes are not whole numbers")

    def overlaps(self, rows: Array, others: Array) -> Array:
        """Says how well each of the rows overlaps each of the others, from 0 to 1."""
        return overlaps(rows, others)

    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array | None:
        """Says how well each of the rows overlaps each label, or gives None where only their boxes count."""
        return None

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        """Compares what follows the class in each of our rows with the same row of theirs."""
        return iter(())

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        """Adds what the report draws of a row beside its box."""
        return box
