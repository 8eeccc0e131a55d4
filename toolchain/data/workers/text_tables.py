"""Reads one file with a text in each line or row: plain lines, a CSV or TSV table, or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolchain.data.text_sets import TEXT_HEADINGS, pair_among
from toolchain.data.workers.labels.table import LABEL_HEADINGS, ROW_HEADINGS, simplified
from toolchain.errors import BuildError, abbreviate, suggest

SEPARATORS = (",", ";", "\t", "|")
MORE_LABEL_HEADINGS = ("sentiment", "intent", "topic")
LONGEST_CELL = 2**30  # The csv module would refuse a cell of 128 kB.


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True, kw_only=True)
class TextTable:
    title: str
    headings: list[str]  # empty if it has none
    rows: list[Row]

    def texts(self, columns: Sequence[str]) -> list[list[str]]:
        """Returns each row's text, or its pair of texts if the dataset names two `columns`."""
        places = self._text_columns(columns)
        return [[self._filled(row, place, "text") for place in places] for row in self.rows]

    def labels(self, columns: Sequence[str]) -> list[str]:
        """Returns each row's label, from the column that is headed so, or else from the only other one."""
        others = [place for place in self._value_columns if place not in self._text_columns(columns)]
        headed = self._headed(LABEL_HEADINGS + MORE_LABEL_HEADINGS, among=others)
        if not headed and len(others) != 1:
            raise BuildError(
                f"{self.title} has {len(others)} columns beside its texts that could hold the label.",
                "Head the right one `label`, or remove the dataset's `labels`.",
            )
        place = (headed or others)[0]
        if not headed and self._is_prose(place):
            raise BuildError(
                f"{self.title} has no labels: column {place + 1} holds further texts.",
                "Remove the dataset's `labels`. If these are its labels, head their column `label`.",
            )
        return [self._filled(row, place, "label") for row in self.rows]

    def _text_columns(self, columns: Sequence[str]) -> list[int]:
        if len(columns) > 2:
            raise BuildError(f"`columns` names {len(columns)} columns of {self.title}.", "Name one text, or a pair.")
        if columns:
            return [self._place_of(name) for name in columns]
        if pair := pair_among(self.headings):
            raise BuildError(
                f"{self.title} has several columns of text: {', '.join(pair)}.",
                f"For a model that takes both at once, set columns = {json.dumps(pair)} in the dataset. "
                "For any other, name one of them there.",
            )
        if headed := self._headed(TEXT_HEADINGS, among=self._value_columns):
            return headed[:1]
        wordy = [place for place in self._value_columns if self._has_sentences(place)]
        if len(wordy) > 1:
            names = abbreviate(self.headings[place] if self.headings else f"column {place + 1}" for place in wordy)
            raise BuildError(
                f"{self.title} has several columns of text: {names}.",
                "Head the right one `text`, or name it, or a pair of them, in the dataset's `columns`.",
            )
        return wordy or [max(self._value_columns, key=lambda place: sum(len(row.cells[place]) for row in self.rows))]

    @property
    def _value_columns(self) -> list[int]:
        """All columns but one that only numbers the rows."""
        every = range(len(self.rows[0].cells))
        if not self.headings:
            return list(every)
        numbering = rf"{ROW_HEADINGS}|idx?"
        return [place for place in every if not re.fullmatch(numbering, simplified(self.headings[place]))] or [0]

    def _headed(self, wanted: Sequence[str], *, among: Sequence[int]) -> list[int]:
        """Returns the columns that have one of these headings, in the order of those."""
        places = {simplified(self.headings[place]): place for place in among} if self.headings else {}
        return [places[heading] for heading in wanted if heading in places]

    def _place_of(self, name: str) -> int:
        headed = self._headed([simplified(name)], among=range(len(self.headings)))
        if not headed:
            cure = suggest(name, self.headings) if self.headings else "Give it a first row of headings."
            raise BuildError(f"{self.title} has no column {name!r}, which the dataset's `columns` names.", cure)
        return headed[0]

    def _has_sentences(self, place: int) -> bool:
        with_several_words = [row for row in self.rows if len(row.cells[place].split()) > 2]
        return len(with_several_words) > len(self.rows) / 2

    def _is_prose(self, place: int) -> bool:
        """Tells whether a column has sentences, most of them different. Classes may have long names, but repeat."""
        different = {row.cells[place] for row in self.rows}
        return self._has_sentences(place) and len(different) > len(self.rows) / 2

    def _filled(self, row: Row, place: int, what: str) -> str:
        cell = row.cells[place].strip()
        if not cell:
            raise BuildError(f"{self.title}, line {row.line} has no {what}.", "Fill it in, or remove the line.")
        return cell


def read_table(content: str, *, name: str, title: str, columns: Sequence[str]) -> TextTable:
    """Splits a file's content by its name's ending. `columns` are headings that the user has named."""
    lines = [Row(number, [line]) for number, line in enumerate(content.split("\n"), start=1) if line.strip()]
    if name.lower().endswith(".jsonl"):
        return _from_json_lines(lines, title)
    if not name.lower().endswith(".txt"):
        rows = _split(content, SEPARATORS, title)
    elif all("\t" in row.cells[0] for row in lines):
        rows = _split(content, ("\t",), title)
    else:
        return TextTable(title=title, headings=[], rows=lines)
    if len(rows) > 1 and _are_headings(rows[0].cells, rows[1:], columns):
        return TextTable(title=title, headings=rows[0].cells, rows=rows[1:])
    return TextTable(title=title, headings=[], rows=rows)


def _split(content: str, separators: Sequence[str], title: str) -> list[Row]:
    """Splits by the separator that gives all rows one width. Texts hold every separator, and stray quotes too."""
    csv.field_size_limit(LONGEST_CELL)
    tries = [
        _rows(content, separator, quoting=quoting)
        for separator in separators
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE)
    ]
    tables = [rows for rows in tries if rows and len(rows[0].cells) > 1]
    for rows in tables:
        if not _uneven(rows):
            return rows
    if tables and _are_headings(tables[0][0].cells, tables[0][1:], columns=()):
        raise BuildError(
            f"{title}, line {_uneven(tables[0])[0].line} does not have a cell for each heading.",
            "Put a text that holds the separator in double quotes, as a spreadsheet does when it saves a CSV file.",
        )
    # It has one column, whose texts may or may not be in quotes.
    return _rows(content, "\0", quoting=csv.QUOTE_MINIMAL) or _rows(content, "\0", quoting=csv.QUOTE_NONE)


def _rows(content: str, separator: str, *, quoting: int) -> list[Row]:
    """Returns the rows that are not blank, or none if the quotes do not add up."""
    reader = csv.reader(io.StringIO(content), delimiter=separator, quoting=quoting, strict=True)  # type: ignore[arg-type]
    try:
        return [Row(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error:
        return []


def _uneven(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if len(row.cells) != len(rows[0].cells)]


def _are_headings(first: Sequence[str], rest: Sequence[Row], columns: Sequence[str]) -> bool:
    """Says whether a first row names the columns: by a usual heading, or by single words that no later row repeats."""
    known = {*TEXT_HEADINGS, *LABEL_HEADINGS, *map(simplified, columns)}
    if any(simplified(cell) in known for cell in first):
        return True
    later = {cell for row in rest for cell in row.cells}
    return len(first) > 1 and all(re.fullmatch(r"[A-Za-z]\w*|", cell) and cell not in later for cell in first)


def _from_json_lines(lines: Sequence[Row], title: str) -> TextTable:
    """Reads lines that each hold a string, or an object with the keys of the first line."""
    headings: list[str] = []
    rows = []
    for number, (line,) in lines:
        try:
            value = json.loads(line)
            fields = {"text": value} if isinstance(value, str) else dict(value)
        except (ValueError, TypeError, RecursionError):
            raise BuildError(f"{title}, line {number} is no JSON object or string.", "Correct or remove it.") from None
        headings = headings or list(fields)
        rows.append(Row(number, ["" if fields.get(key) is None else str(fields[key]) for key in headings]))
    return TextTable(title=title, headings=headings, rows=rows)
