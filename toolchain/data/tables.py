"""The dialects in which people save lists and tables. A reader tries each, and chooses one for the whole file."""

import csv
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from toolchain.data.file_kinds import SAMPLE_ENDINGS

# A cell that reaches to the next file's ending, or else to the end of the line.
CELL_UP_TO_AN_ENDING = re.compile(rf"\S.*?(?:{'|'.join(map(re.escape, SAMPLE_ENDINGS))})(?=\s)|\S.*", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    text: str


class Dialect(NamedTuple):
    """One way of splitting a line."""

    split: Callable[[str], list[str]]
    splits_at_spaces: bool = False  # which names may hold too

    def cells(self, line: str) -> list[str]:
        return [bare(cell) for cell in self.split(line)]


def _split_as_csv(separator: str, line: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


ONE_COLUMN = Dialect(lambda line: [line])
UP_TO_AN_ENDING = Dialect(CELL_UP_TO_AN_ENDING.findall, splits_at_spaces=True)
# Of two that fit a file equally well, the earlier is chosen.
DIALECTS = (
    Dialect(partial(_split_as_csv, ",")),
    Dialect(partial(_split_as_csv, ";")),
    Dialect(partial(_split_as_csv, "\t")),
    Dialect(partial(_split_as_csv, "|")),
    Dialect(lambda line: line.rsplit(maxsplit=1), splits_at_spaces=True),
    Dialect(lambda line: line.split(maxsplit=1), splits_at_spaces=True),
    Dialect(str.split, splits_at_spaces=True),
    UP_TO_AN_ENDING,
    Dialect(partial(_split_as_csv, " "), splits_at_spaces=True),  # for names in quotes
)


def lines_of(text: str) -> list[Line]:
    """Returns the numbered lines, without blank ones, empty rows and comments."""
    lines = []
    for number, written in enumerate(text.split("\n"), start=1):
        line = written.strip(" \xa0\ufeff")
        is_empty = not line.strip(' \t,;|"')
        is_comment = line.startswith("# ") or line.lower().startswith("sep=")
        if not is_empty and not is_comment:
            lines.append(Line(number, line))
    return lines


def bare(cell: str) -> str:
    """Returns a cell without padding, quotes, or the = that makes a spreadsheet keep a number as text."""
    cell = cell.strip()
    text = cell.removeprefix("=")
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].strip() if is_quoted else cell
