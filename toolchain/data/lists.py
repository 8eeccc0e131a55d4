"""Reads a list of samples, such as Rockchip's dataset.txt. A line names one file, or one for each of several inputs."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from toolchain.config.text import read_text
from toolchain.data.file_kinds import TEXT_ENDINGS, has_sample_ending
from toolchain.data.finding import Entry, Finder
from toolchain.data.requests import TextCell
from toolchain.data.tables import DIALECTS, ONE_COLUMN, Dialect, Line, lines_of
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen

LINES_OF_A_PATTERN = 3  # that the dialects are tried on
MOST_PATTERNS = 50
LINES_LOOKED_UP = 20  # to tell whether a column without the usual endings names files
CORRECT_THE_LINE = "Correct or remove the line. Paths are relative to the list, or to models.toml."


class Cells(NamedTuple):
    """A line, split."""

    line: Line
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def first(self) -> int:
        """The column of the first cell after any numbers."""
        return next((at for at, cell in enumerate(self.cells) if cell and not cell.isdigit()), 0)


class ListTable(Frozen, kw_only=True):
    """All the cells of a list, also those that name no sample."""

    dialect: Dialect
    headings: list[str]  # empty if it has none
    body: list[Cells]
    columns: list[int]  # that name samples
    rows: list[tuple[Entry, ...]]  # what those name in each line of the body


class FileList(Frozen, kw_only=True):
    headings: list[str | None]  # one for each column of files
    rows: Sequence[tuple[Entry | TextCell, ...]]  # in the list's order, and each only once
    table: ListTable | None = None  # None for an empty list

    @property
    def entries(self) -> list[Entry]:
        return list(dict.fromkeys(each for row in self.rows for each in row if not isinstance(each, TextCell)))


class Fit(NamedTuple):
    """How well a dialect fits a list. More is better, and each field only breaks a tie in those before it."""

    samples: int  # that it finds, with the usual endings
    lines_with_files: int
    local_files: int
    # An address is "found" whatever it is. So it should be neither split at a comma, nor joined to its label.
    few_addresses: int
    short_names: int
    well_split: int  # lines, so that an error names one missing file and not a whole line


def read_list(path: Path, title: str, find: Finder, *, labels: Path | None = None) -> FileList:
    """Returns the files or addresses that a list names. Titles and comments are passed over.

    So are the columns that hold no samples: numbers, labels, and annotations or masks, which are in `labels`.
    """
    lines = lines_of(read_text(path, title))
    tried = _one_of_each_pattern(lines)
    dialect = max((ONE_COLUMN, *DIALECTS), key=lambda each: _fit(each, tried, find))
    split = [Cells(line, dialect.cells(line.text)) for line in lines]
    split = [each for each in split if not _is_comment(each, find)]
    start = next((at for at, each in enumerate(split) if _names_a_sample(each, find)), None)
    if start is None:
        return FileList(headings=[None], rows=[])

    body = split[start:]
    candidates = _columns_of_files(body, dialect, find)
    columns = [candidates[0]]
    for column in candidates[1:]:
        if not _repeats(column, columns, body, find) and not _holds_labels(column, body, find, labels):
            columns.append(column)
    rows = []
    for each in body:
        row = tuple(entry_at(each, column, title, find) for column in columns)
        _refuse_further_files(each, candidates, title, find)
        rows.append(row)
    headings = _headings(split[:start], dialect, columns)
    return FileList(
        headings=[headings[column] if headings else None for column in columns],
        rows=list(dict.fromkeys(rows)),
        table=ListTable(dialect=dialect, headings=headings, body=body, columns=columns, rows=rows),
    )


def _one_of_each_pattern(lines: Sequence[Line]) -> list[Line]:
    """Returns a few lines for each pattern of punctuation. Looking up every line in every dialect would be slow."""
    by_pattern = defaultdict(list)
    for line in lines:
        by_pattern[re.sub(r"\w+", "", line.text)].append(line)
    commonest = sorted(by_pattern.values(), key=len, reverse=True)[:MOST_PATTERNS]
    return [line for alike in commonest for line in alike[:LINES_OF_A_PATTERN]]


def _fit(dialect: Dialect, lines: Sequence[Line], find: Finder) -> Fit:
    found: list[str] = []
    lines_with_files = 0
    for line in lines:
        split = Cells(line, dialect.cells(line.text))
        first = split.at(split.first)
        if dialect.splits_at_spaces and not find(first):
            continue  # "b.png" must never stand in for a missing "my b.png"
        own = [cell for cell in split.cells if (cell == first or "." in cell) and find(cell)]
        found += own
        lines_with_files += bool(own)
    return Fit(
        samples=sum(map(has_sample_ending, found)),
        lines_with_files=lines_with_files,
        local_files=sum(isinstance(find(cell), Path) for cell in found),
        few_addresses=-len(found),
        short_names=-sum(map(len, found)),
        well_split=sum(_starts_with_one_name(Cells(line, dialect.cells(line.text))) for line in lines),
    )


def _starts_with_one_name(split: Cells) -> bool:
    """Tells whether a line's first cell looks like one sample's whole name."""
    *before, last = re.split(r"[\s,;|]", split.at(split.first))
    return has_sample_ending(last) and not any(map(has_sample_ending, before))


def _is_comment(split: Cells, find: Finder) -> bool:
    return split.line.text.startswith("#") and not isinstance(find(split.at(0)), Path)


def _names_a_sample(split: Cells, find: Finder) -> bool:
    return any(map(has_sample_ending, split.cells)) or find(split.at(split.first)) is not None


def _columns_of_files(body: Sequence[Cells], dialect: Dialect, find: Finder) -> list[int]:
    """Returns the columns in which most cells name samples. A label may be a file's name by chance, but not most."""
    first = body[0].first
    columns = []
    for column in range(max(len(each.cells) for each in body)):
        cells = [each.at(column) for each in body]
        some = cells[:LINES_LOOKED_UP]
        if _holds_for_most(has_sample_ending, cells):
            is_of_files = True
        elif column == first:
            is_of_files = dialect.splits_at_spaces or _holds_for_most(lambda cell: find(cell) is not None, some)
        else:
            is_of_files = _holds_for_most(lambda cell: _is_a_loaders_file(cell, find), some)
        if is_of_files:
            columns.append(column)
    return columns or [first]


def _holds_for_most(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    return sum(map(test, cells)) > len(cells) / 2


def _is_a_loaders_file(cell: str, find: Finder) -> bool:
    """Tells whether a cell names a file of a kind that only a loader could read. An annotation is no such file."""
    return "." in cell and not cell.lower().endswith(TEXT_ENDINGS) and isinstance(find(cell), Path)


def _repeats(column: int, earlier: Sequence[int], body: Sequence[Cells], find: Finder) -> bool:
    """Tells whether a column only names the files of an earlier one again, as `filename` does beside `path`."""

    def is_same(split: Cells, other: int) -> bool:
        cell = split.at(column)
        found = find(cell)
        if found is None:
            return cell == PureWindowsPath(split.at(other)).name
        return found == find(split.at(other))

    return any(all(is_same(each, other) for each in body) for other in earlier)


def _holds_labels(column: int, body: Sequence[Cells], find: Finder, labels: Path | None) -> bool:
    """Tells whether a column names masks or target pictures. They are read from `labels`, wherever it says they are."""
    if labels is None:
        return False
    found = next(filter(None, (find(each.at(column)) for each in body)), None)
    return found is None or (isinstance(found, Path) and found.resolve().is_relative_to(labels.resolve()))


def entry_at(split: Cells, column: int, title: str, find: Finder) -> Entry:
    """Returns what a line names in one column, or refuses the line."""
    where = f"{title}, line {split.line.number}"
    cell = split.at(column)
    if not cell:
        raise BuildError(f"{where} has no file in column {column + 1}, as the other lines have.", CORRECT_THE_LINE)
    found = find(cell)
    if found is None:
        raise BuildError(f"{where}: there is no file {cell!r}.", CORRECT_THE_LINE)
    return found


def _refuse_further_files(split: Cells, columns: Sequence[int], title: str, find: Finder) -> None:
    for column, cell in enumerate(split.cells):
        if column not in columns and has_sample_ending(cell) and isinstance(find(cell), Path):
            raise BuildError(
                f"{title}, line {split.line.number} names more files than the other lines: {cell!r} is one too many.",
                "Give each line the same number of files: one for each of the model's inputs.",
            )


def _headings(preamble: Sequence[Cells], dialect: Dialect, columns: Sequence[int]) -> list[str]:
    """Returns the cells of the line above the first sample. It is only a title unless it names each column of files."""
    if not preamble:
        return []
    above = preamble[-1]
    if dialect.splits_at_spaces:
        above = Cells(above.line, above.line.text.split())
    names = [above.at(column) for column in columns]
    are_names = all(names) and len(set(names)) == len(names)
    return above.cells if are_names else []
