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
    """Of two models on the objects that both find. Each value is 1 where it is full."""

    name: str
    values: Array
    least: float  # for their mean


class Geometry:
    """Of plain boxes. Rows are in the input's pixels, and labels in the image's."""

    ROW: ClassVar[str] = "left, top, right, bottom, score, class"

    def __init__(self, picture: Picture, settings: Settings) -> None:
        self.picture = picture
        self.settings = settings

    def takes(self, columns: int) -> bool:
        """Whether so many may follow the class."""
        return columns == 0

    def verify(self, confident: Array) -> None:
        """Raises a MisfitError if the float model's objects make no sense."""
        if (confident[:, 5] != confident[:, 5].round()).any():
            raise MisfitError("the classes are not whole numbers")

    def overlaps(self, rows: Array, others: Array) -> Array:
        """Of each with each, from 0 to 1."""
        return overlaps(rows, others)

    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array | None:
        """None leaves it to pycocotools."""
        return None

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        """Row by row, in what follows the class."""
        return iter(())

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        return box
