"""Holds a variant's map of classes to the float model's: for each class, in the whole picture and in each region."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike
from toolchain.kinds.workers.regions import GRID, REGIONS, cells_of_map

FEWEST_PIXELS = 4  # of a class in one sample
CELLS = GRID**2


class Comparison:
    """The pixels that each class has lost in a variant, and those that are new to it."""

    def __init__(self) -> None:
        self._kept = _Counts("the float model's pixels given again")
        self._added = _Counts("pixels that float gives too")

    def add(self, *, ours: Array, theirs: Array, sure: Array) -> None:
        """Adds one sample. Only pixels of which the float model is `sure` count."""
        cells = cells_of_map(*theirs.shape)[sure]
        same = (ours == theirs)[sure]
        self._kept.add(classes=theirs[sure], cells=cells, same=same)
        self._added.add(classes=ours[sure], cells=cells, same=same)

    def checks(self) -> Iterator[Check]:
        """Checks each class in the whole picture and in each region, and the foreground in each region."""
        of_classes: list[Check] = []
        of_classes_in_regions: list[Check] = []
        of_foreground: list[Check] = []
        for side in (self._kept, self._added):
            of_classes += side.by_class(list(range(CELLS)), where="")
            for region in REGIONS:
                where = f" {region.title}"
                of_classes_in_regions += side.by_class(region.cells, where=where)
                of_foreground.append(side.of_foreground(region.cells, where=where))
        yield from alike(of_classes)
        yield from alike(of_classes_in_regions)
        yield from alike(of_foreground)


class _Counts:
    """How many of each class's pixels in one model's map have that class in the other's."""

    def __init__(self, title: str) -> None:
        self._title = title
        # By class, for each sample that has it, and for each cell: its pixels, and those that both models give.
        self._rows: defaultdict[int, list[tuple[Array, Array]]] = defaultdict(list)
        self._areas: defaultdict[int, int] = defaultdict(int)

    def add(self, *, classes: Array, cells: Array, same: Array) -> None:
        for label in np.unique(classes).tolist():
            chosen = classes == label
            pixels = np.bincount(cells[chosen], minlength=CELLS)
            shared = np.bincount(cells[chosen & same], minlength=CELLS)
            self._rows[label].append((pixels, shared))
            self._areas[label] += int(pixels.sum())

    def by_class(self, cells: list[int], *, where: str) -> Iterator[Check]:
        """Checks each class in these cells."""
        for label, rows in self._rows.items():
            yield self._check(f"class {label}{where}", rows, cells)

    def of_foreground(self, cells: list[int], *, where: str) -> Check:
        """Checks all classes but the commonest together. Each alone may be too rare in a region to be judged."""
        commonest = max(self._areas, key=self._areas.__getitem__, default=None)
        rows = [row for label, listed in self._rows.items() if label != commonest for row in listed]
        return self._check(f"the foreground{where}", rows, cells)

    def _check(self, name: str, rows: list[tuple[Array, Array]], cells: list[int]) -> Check:
        pixels, shared = np.reshape(rows, (-1, 2, CELLS))[..., cells].sum(2).T
        present = pixels >= FEWEST_PIXELS
        kept = shared[present] / pixels[present]
        return Check.of_share(f"{name}, {self._title}", kept, SAME_ANSWER, np.sqrt(pixels[present]))
