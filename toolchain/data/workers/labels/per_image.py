"""Reads one label for each sample: from a table, from a line each, from its folder or from its name."""

import re
from pathlib import PurePosixPath

from toolchain.data.file_kinds import IMAGE_ENDINGS, SOUND_ENDINGS
from toolchain.data.tables import DIALECTS, Line, bare, lines_of
from toolchain.data.workers.labels.classes import Written
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.table import LABEL_HEADINGS, FileRows, Table, find_table, simplified
from toolchain.errors import BuildError, abbreviate

SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")


def from_text(
    text: str, title: str, names: list[str], *, ordered: bool, rows: FileRows | None = None
) -> dict[str, Written]:
    """Reads a table of labels, or a label in each line. `ordered` says that the user gave the samples' order."""
    if re.match(r"""\s*(<[?\w]|\{\s*"|\[\s*\{)""", text):
        raise BuildError(f"{title} is JSON or XML, which is read only for boxes.", "Export the labels as CSV.")
    lines = lines_of(text)
    if table := find_table(lines, title, Matcher(names), rows=rows):
        return _from_table(table)
    if any(ending in line.lower() for _, line in lines[:5] for ending in IMAGE_ENDINGS + SOUND_ENDINGS):
        raise BuildError(
            f"{title} gives a label for none of the dataset's files, such as {names[0]}.",
            "Each row needs a file's name and its label.",
        )
    return _from_lines(lines, title, list(rows or names), ordered=ordered)


def may_label(text: str, match: Matcher) -> bool:
    """Tells whether a text names files beside something else, or has a line for each sample."""
    lines = [line for _, line in lines_of(text)]
    if all(map(match, lines)):  # a plain list of files
        return False
    if len(lines) - len(match) in (0, 1):  # one more line may be a heading
        return True
    # A bare number may be a class's, beside its name, though there is an image 1.jpg.
    may_be_numbers = len(lines) > len(match)
    for dialect in DIALECTS:
        for line in lines:
            cells = list(filter(None, dialect.cells(line)))
            if len(cells) > 1 and any(match(cell) and (may_be_numbers or not cell.isdigit()) for cell in cells):
                return True
    return False


def from_folders(names: list[str], title: str) -> dict[str, Written]:
    """Takes each file's class from the first folder at which the names part ways."""
    folders = {name: PurePosixPath(name).parts[:-1] for name in names}
    depth = min(map(len, folders.values()))
    if depth == 0:
        loose = next(name for name in names if not folders[name])
        raise BuildError(
            f"{title} holds no labels that edgekiln recognises, and {loose} is in no class folder.",
            "Put each file in a folder named after its class, or name a label file.",
        )
    level = next((at for at in range(depth) if len({parts[at] for parts in folders.values()}) > 1), depth - 1)
    if level < depth - 1 and all(parts[level].lower() in SPLITS for parts in folders.values()):
        raise BuildError(
            f"{title} is divided into {abbreviate(sorted({each[level] for each in folders.values()}))}, "
            "not into classes.",
            "Set `source` and `labels` to one of those folders.",
        )
    return {name: Written(parts[level], f"The folder of {name}") for name, parts in folders.items()}


def from_pattern(names: list[str], pattern: str) -> dict[str, Written]:
    found = {name: re.search(pattern, PurePosixPath(name).name) or re.search(pattern, name) for name in names}
    return {name: Written(match[1], f"The name {name}") for name, match in found.items() if match and match[1]}


def _from_table(table: Table) -> dict[str, Written]:
    column = _label_column(table)
    labels: dict[str, Written] = {}
    for row in table.rows:
        label = row.cell(column)
        if not label:
            raise BuildError(
                f"{row.place}: {row.name} has no label.", "Fill it in, or take that sample out of the dataset."
            )
        first = labels.setdefault(row.name, Written(label, row.place)).label
        if first != label:
            raise BuildError(f"{row.place}: {row.name} already has the label {first!r}.", "Keep one of the two lines.")
        if table.headings and column == len(table.headings) - 1 and any(row.cells[column + 1 :]):
            raise BuildError(
                f"{row.place} has more cells than the table has headings.",
                'Put a label that holds the separator in quotes. For several labels, set task = "multilabel".',
            )
    return labels


def _label_column(table: Table) -> int:
    filled = [column for column in table.value_columns() if any(row.cell(column) for row in table.rows)]
    if len(filled) == 1:
        return filled[0]
    for wanted in LABEL_HEADINGS:
        for column in filled:
            if simplified(table.heading(column)) == wanted:
                return column
    raise BuildError(
        f"{table.title} has {len(filled)} columns that could hold the label.", "Head the right one `label`."
    )


def _from_lines(lines: list[Line], title: str, names: list[str], *, ordered: bool) -> dict[str, Written]:
    lines = [Line(number, line.strip(",;\t")) for number, line in lines]  # a spreadsheet's empty columns
    if lines and bare(lines[0].text).lower() in LABEL_HEADINGS and len(lines) == len(names) + 1:
        lines = lines[1:]
    if len(lines) != len(names):
        raise BuildError(
            f"{title} has {len(lines):,} labels for {len(names):,} samples, and names no file.",
            "Give one label in each line, in file order, or a file's name and its label in each row.",
        )
    if not ordered and names != sorted(names, key=_natural):
        raise BuildError(
            f"{title} is in file order, but these names sort in two ways, as 2.jpg and 10.jpg do.",
            "Put each file's name before its label, or make the dataset's `source` a list file.",
        )
    return {
        name: Written(bare(line.text), f"{title}, line {line.number}") for name, line in zip(names, lines, strict=True)
    }


def _natural(name: str) -> list[str | int]:
    """Returns a key by which 2.jpg sorts before 10.jpg."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name.casefold()))]
