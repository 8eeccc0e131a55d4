"""Splits the lines of a list or a label table into cells, whichever separator was used."""

import csv
from collections.abc import Iterator

SEPARATORS = (",", ";", "\t", "|")

Line = tuple[int, str]


def lines_of(text: str) -> list[Line]:
    """Numbered lines, without blank ones, empty rows and comments."""
    numbered = ((number, line.strip(" \xa0\ufeff")) for number, line in enumerate(text.split("\n"), 1))
    return [
        (number, line)
        for number, line in numbered
        if line.strip(' \t,;|"') and not line.startswith("# ") and not line.lower().startswith("sep=")
    ]


def splittings(line: str) -> Iterator[list[str]]:
    """The line's cells under each separator in turn, then under spaces, which names may hold too."""
    for separator in SEPARATORS:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [line]
        yield [bare(cell) for cell in cells]
    yield [bare(cell) for cell in line.rsplit(None, 1)]
    yield [bare(cell) for cell in line.split(None, 1)]
    yield [bare(cell) for cell in line.split()]


def bare(cell: str) -> str:
    """Without padding, quotes, or the = that makes a spreadsheet keep a number as text."""
    cell = cell.strip()
    quoted = cell.removeprefix("=")
    return quoted[1:-1].strip() if len(quoted) > 1 and quoted[0] == quoted[-1] and quoted[0] in "\"'" else cell
