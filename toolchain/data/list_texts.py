"""Finds the column of a list that holds a text for each sample, or names a text file."""

from collections.abc import Sequence
from dataclasses import replace

from toolchain.data.finding import Finder
from toolchain.data.listing import folded
from toolchain.data.lists import FileList, ListTable, entry_at
from toolchain.data.requests import TextCell
from toolchain.data.tables import DIALECTS, UP_TO_AN_ENDING, Dialect
from toolchain.data.text_sets import TEXT_HEADINGS
from toolchain.errors import BuildError


def names_more_than_files(columns: Sequence[str], listed: FileList) -> bool:
    """Tells whether a dataset's `columns` names one that holds no samples' files, and so must hold texts."""
    headings = {folded(each) for each in listed.table.headings} if listed.table else set()
    others = headings - {folded(each or "") for each in listed.headings}
    return len(columns) > len(listed.headings) or any(folded(each) in others for each in columns)


def with_texts(listed: FileList, title: str, find: Finder, *, wanted: Sequence[str]) -> FileList:
    """Returns the list with its column of texts among those of its files, if it has one.

    That column has one of the `wanted` headings, or a usual one. Without those, it is the only one with words.
    """
    table = listed.table
    column = _text_column(table, wanted) if table else None
    if table is None or column is None:
        return listed
    are_files = all(each.at(column).lower().endswith(".txt") for each in table.body)
    place = sum(each < column for each in table.columns)
    dialect = _dialect_for_texts(table)
    width = len(table.headings) or min(len(dialect.cells(each.line.text)) for each in table.body)

    rows = []
    for split, files in zip(table.body, table.rows, strict=True):
        where = f"{title}, line {split.line.number}"
        if not split.at(column):
            raise BuildError(f"{where} has no text.", "Fill it in, or remove the line.")
        if not are_files and any(dialect.cells(split.line.text)[width:]):
            raise BuildError(
                f"{where} has more cells than the others.", "Put a text that holds the separator in quotes."
            )
        cell = TextCell(line=split.line.number, column=column, dialect=DIALECTS.index(dialect))
        text = entry_at(split, column, title, find) if are_files else cell
        rows.append((*files[:place], text, *files[place:]))
    heading = table.headings[column] if table.headings else None
    headings = [*listed.headings[:place], heading, *listed.headings[place:]]
    return replace(listed, headings=headings, rows=list(dict.fromkeys(rows)))


def _text_column(table: ListTable, wanted: Sequence[str]) -> int | None:
    headings = [folded(each) for each in table.headings]
    for name in (*wanted, *TEXT_HEADINGS):
        if folded(name) in headings and headings.index(folded(name)) not in table.columns:
            return headings.index(folded(name))
    dialect = _dialect_for_texts(table)
    cells = dialect.cells(table.body[0].line.text)
    with_words = [at for at, cell in enumerate(cells) if at not in table.columns and any(map(str.isalpha, cell))]
    return with_words[0] if len(with_words) == 1 else None


def _dialect_for_texts(table: ListTable) -> Dialect:
    """Returns the list's dialect. Where spaces separate its files, a text is all that follows them."""
    first = table.body[0]
    files = [first.at(at) for at in table.columns]
    keeps_text_whole = UP_TO_AN_ENDING.cells(first.line.text)[: len(files)] == files
    return UP_TO_AN_ENDING if table.dialect.splits_at_spaces and keeps_text_whole else table.dialect
