"""Finds, in a table of labels, its separator, its headings and the column that names the files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from toolchain.data.file_kinds import has_sample_ending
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
FileRows = Mapping[str, tuple[str, ...]]  # each sample's files, by its name


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str  # of the dataset's file, or of its row of files
    cells: Cells
    place: str  # the table's title and the line

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    headings: Cells  # empty if it has none
    file_columns: list[int]
    rows: list[Row]  # those that name one of the dataset's files

    def heading(self, column: int) -> str:
        return self.headings[column] if column < len(self.headings) else ""

    def value_columns(self) -> list[int]:
        """Returns the columns that have a heading or a value, but for the files' and a data frame's index."""
        width = max(len(self.headings), *(len(row.cells) for row in self.rows))
        columns = [column for column in range(width) if column not in self.file_columns and self._is_used(column)]
        return [column for column in columns if not self._is_index(column)] or columns

    def _is_used(self, column: int) -> bool:
        return bool(self.heading(column)) or any(row.cell(column) for row in self.rows)

    def _is_index(self, column: int) -> bool:
        is_headed_so = bool(self.headings) and re.fullmatch(ROW_HEADINGS, simplified(self.heading(column)))
        return column < self.file_columns[0] and bool(is_headed_so)


def find_table(lines: Sequence[Line], title: str, match: Matcher, *, rows: FileRows | None = None) -> Table | None:
    """Returns the table in the dialect that names most files, or None if none names any.

    Where samples are `rows` of files, a line may name a whole row, or only the leading file that `match` finds.
    """
    by_dialect = [[dialect.cells(line.text) for line in lines] for dialect in DIALECTS]
    if rows and (table := _table_of_whole_rows(lines, by_dialect, title, rows)):
        return table
    scored = [(split, _files_named(split, match)) for split in by_dialect]
    split, scores = max(scored, key=lambda each: max(each[1].values(), default=0))
    if not scores:
        return None
    above = list(takewhile(lambda cells: not any(map(match, cells)), split))
    file_column = _file_column(scores, _headings(above), title)
    names = [match(cells[file_column]) if file_column < len(cells) else None for cells in split]
    return _table(title, lines=lines, split=split, names=names, file_columns=[file_column])


def _table_of_whole_rows(
    lines: Sequence[Line], by_dialect: Sequence[Sequence[Cells]], title: str, rows: FileRows
) -> Table | None:
    match = Matcher(file for row in rows.values() for file in row)
    in_order = {row: name for name, row in rows.items()}
    in_any_order = {tuple(sorted(row)): name for name, row in rows.items()}

    def files_in(cells: Cells) -> dict[int, str]:
        matched = {column: match(cell) for column, cell in enumerate(cells) if not cell.isdigit()}
        return {column: file for column, file in matched.items() if file}

    def row_in(cells: Cells) -> str | None:
        files = tuple(files_in(cells).values())
        return in_order.get(files) or in_any_order.get(tuple(sorted(files)))

    named = [(split, [row_in(cells) for cells in split]) for split in by_dialect]
    split, names = max(named, key=lambda each: sum(map(bool, each[1])))
    first = next((cells for cells, name in zip(split, names, strict=True) if name), None)
    if first is None:
        return None
    return _table(title, lines=lines, split=split, names=names, file_columns=list(files_in(first)))


def _table(
    title: str, *, lines: Sequence[Line], split: Sequence[Cells], names: Sequence[str | None], file_columns: list[int]
) -> Table:
    first = next(position for position, name in enumerate(names) if name)
    rows = [
        Row(name=name, cells=cells, place=f"{title}, line {line.number}")
        for name, cells, line in zip(names, split, lines, strict=True)
        if name
    ]
    return Table(title=title, headings=_headings(split[:first]), file_columns=file_columns, rows=rows)


def simplified(heading: str) -> str:
    """Returns a heading in lower case and without punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def _headings(above: Sequence[Cells]) -> Cells:
    """Finds the headings among the rows above the data. A title is narrower, and rows of other files come later."""
    above = list(takewhile(lambda cells: not any(map(has_sample_ending, cells)), above))
    wide = [cells for cells in above if any(cells[1:])]
    known = [cells for cells in wide if any(simplified(cell) in FILE_HEADINGS + LABEL_HEADINGS for cell in cells)]
    return max(known or wide, key=lambda cells: sum(map(bool, cells)), default=[])


def _files_named(rows: Sequence[Cells], match: Matcher) -> dict[int, float]:
    """Counts the files that each column names. A whole name counts for more than a bare number."""
    named: dict[tuple[int, str], float] = {}
    for cells in rows:
        if sum(map(bool, cells)) < 2:
            continue
        for column, cell in enumerate(cells):
            if name := match(cell):
                named[column, name] = 1 if "." in cell else 0.5
    scores: defaultdict[int, float] = defaultdict(float)
    for (column, _), weight in named.items():
        scores[column] += weight
    return scores


def _file_column(scores: dict[int, float], headings: Cells, title: str) -> int:
    """Returns the column that names most files, with its heading's say."""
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
