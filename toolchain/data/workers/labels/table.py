"""Finds, in a table of labels, its separator, its headings and the column that names the files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from toolchain.data.file_kinds import IMAGE_ENDINGS
from toolchain.data.tables import DIALECTS, Line
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError

LABEL_HEADINGS = (
    "label",
    "labels",
    "labelid",
    "class",
    "classid",
    "classindex",
    "category",
    "categoryid",
    "target",
    "y",
)
# Where images are named by number, any column of numbers names some. Its heading then makes it more or less likely.
ROW_HEADINGS = r"|unnamed\d+|index|level0|row"  # pandas leaves its index without one
FILE_HEADINGS = ("file", "filename", "filepath", "path", "image", "imageid", "imagename", "imagepath", "img")

Cells = list[str]


@dataclass(frozen=True)
class Row:
    name: str  # of the dataset's file
    cells: Cells
    place: str  # the table's title and the line

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    title: str
    headings: Cells  # empty if it has none
    file_column: int
    rows: list[Row]  # those that name one of the dataset's files

    def heading(self, column: int) -> str:
        return self.headings[column] if column < len(self.headings) else ""

    def value_columns(self) -> list[int]:
        """The columns that have a heading or a value, but for the files' and a data frame's index."""
        width = max(len(cells) for cells in (self.headings, *(row.cells for row in self.rows)))
        columns = [
            column
            for column in range(width)
            if column != self.file_column and (self.heading(column) or any(row.cell(column) for row in self.rows))
        ]
        return [column for column in columns if not self._is_index(column)] or columns

    def _is_index(self, column: int) -> bool:
        is_headed_so = bool(self.headings) and re.fullmatch(ROW_HEADINGS, simplified(self.heading(column)))
        return column < self.file_column and bool(is_headed_so)


def find_table(lines: Sequence[Line], title: str, match: Matcher) -> Table | None:
    """The table under the separator that names most files, or None if none names any."""
    candidates = ([dialect.cells(line.text) for line in lines] for dialect in DIALECTS)
    scored = [(rows, _files_named(rows, match)) for rows in candidates]
    rows, scores = max(scored, key=lambda each: max(each[1].values(), default=0), default=([], {}))
    if not scores:
        return None
    above = list(takewhile(lambda cells: not any(map(match, cells)), rows))
    file_column = _file_column(scores, _headings(above), title)
    names = [match(cells[file_column]) if file_column < len(cells) else None for cells in rows]
    first = next(position for position, name in enumerate(names) if name)
    data = [
        Row(name, cells, f"{title}, line {number}")
        for name, cells, (number, _) in zip(names, rows, lines, strict=True)
        if name
    ]
    return Table(title, _headings(rows[:first]), file_column, data)


def simplified(heading: str) -> str:
    """In lower case and without punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def _headings(above: Sequence[Cells]) -> Cells:
    """Of the rows above the data, the headings. A title is narrower, and rows of other files come after them."""
    above = list(takewhile(lambda cells: not any(cell.lower().endswith(IMAGE_ENDINGS) for cell in cells), above))
    wide = [cells for cells in above if any(cells[1:])]
    known = [cells for cells in wide if any(simplified(cell) in FILE_HEADINGS + LABEL_HEADINGS for cell in cells)]
    return max(known or wide, key=lambda cells: sum(map(bool, cells)), default=[])


def _files_named(rows: Sequence[Cells], match: Matcher) -> dict[int, float]:
    """How many each column names. A whole name counts for more than a bare number."""
    named: dict[tuple[int, str], float] = {}
    for cells in rows:
        for column, cell in enumerate(cells if sum(map(bool, cells)) > 1 else ()):
            if name := match(cell):
                named[column, name] = 1 if "." in cell else 0.5
    scores: defaultdict[int, float] = defaultdict(float)
    for (column, _), weight in named.items():
        scores[column] += weight
    return scores


def _file_column(scores: dict[int, float], headings: Cells, title: str) -> int:
    known = dict(enumerate(map(simplified, headings)))

    def weighed(column: int) -> float:
        heading = known.get(column)
        if heading in LABEL_HEADINGS:
            return scores[column] * 0.25
        if heading is not None and re.fullmatch(ROW_HEADINGS, heading):
            return scores[column] * 0.5
        return scores[column] * (1.5 if heading in FILE_HEADINGS else 1)

    best, *others = sorted(sorted(scores), key=weighed, reverse=True)
    is_tied = others and weighed(others[0]) == weighed(best) and known.get(best) not in FILE_HEADINGS
    if is_tied and len(headings) > 2:  # of just two columns, the first names the files
        raise BuildError(f"{title} has two columns that could name the files.", "Head the right one `file`.")
    return best
