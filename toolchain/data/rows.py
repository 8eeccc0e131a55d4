"""A dataset's samples as files: one file each, or a row with a file for each column."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path, PurePosixPath

from toolchain.data.file_kinds import is_text, kind_of
from toolchain.data.listing import folded
from toolchain.data.requests import TextCell
from toolchain.errors import BuildError, abbreviate
from toolchain.records.codec import Files
from toolchain.records.dataset import Column, FileKind, leading_column
from toolchain.records.frozen import Frozen

Row = tuple[str, ...]  # the names of its files


class SampleFiles(Frozen, kw_only=True):
    files: Files  # of all the samples
    columns: list[Column]
    rows: Mapping[str, Row]  # by the samples' names
    cells: Mapping[str, TextCell] = field(default_factory=dict)  # texts that stand in the list, which is their file

    @property
    def has_rows(self) -> bool:
        """Whether a sample has several files."""
        return len(self.columns) > 1

    @property
    def text_files(self) -> Files:
        """The files that hold its rows' texts, by the names of those."""
        places = [at for at, each in enumerate(self.columns) if each.kind == "texts"]
        return {row[at]: self.files[row[at]] for row in self.rows.values() for at in places}

    @property
    def leading_files(self) -> list[str]:
        """The files by which labels name the samples."""
        column = leading_column(self.columns)
        return list(dict.fromkeys(row[column] for row in self.rows.values()))


def one_file_each(files: Files, *, has_loader: bool) -> SampleFiles:
    """Makes a sample of each file. They are all of one kind."""
    name, path = next(iter(files.items()))
    column = Column(name=None, kind=_kind(name, path, has_loader=has_loader))
    return SampleFiles(files=files, columns=[column], rows={name: (name,) for name in files})


def of_texts(files: Files) -> SampleFiles:
    """Makes a sample of each text file. A single one is then read as a text in each line or row."""
    return SampleFiles(files=files, columns=[Column(name=None, kind="texts")], rows={name: (name,) for name in files})


def in_rows(
    files: Files,
    headings: Sequence[str | None],
    rows: Sequence[Row],
    *,
    has_loader: bool,
    cells: Mapping[str, TextCell] | None = None,
) -> SampleFiles:
    """Makes a sample of each row. It is named as its leading file, unless other rows have that too."""
    cells = cells or {}
    columns = []
    for at, heading in enumerate(headings):
        first_of_kind: dict[FileKind, str] = {}
        for row in rows:
            name = row[at]
            kind = "texts" if name in cells else _kind(name, files[name], has_loader=has_loader)
            first_of_kind.setdefault(kind, name)
        if len(first_of_kind) > 1:
            raise BuildError(
                f"One column of a dataset has files of different kinds: {abbreviate(first_of_kind.values())}.",
                "Put each row's files in the same order.",
            )
        columns.append(Column(name=heading, kind=next(iter(first_of_kind))))

    names = [row[leading_column(columns)] for row in rows]
    if len(set(names)) < len(names):
        names = [" + ".join(row) for row in rows]
    used = {name: files[name] for row in rows for name in row}
    return SampleFiles(files=used, columns=columns, rows=dict(zip(names, rows, strict=True)), cells=cells)


def _kind(name: str, path: Path, *, has_loader: bool) -> FileKind:
    if has_loader:
        return "arrays"
    if is_text(name):
        return "texts"
    kind = kind_of(name, path)
    if kind is None:
        raise BuildError(
            f"{name} is no image, sound, text or array.", "Take it out of the dataset, or give the dataset a `loader`."
        )
    return kind


def parallel_rows(names: Sequence[str], columns: Sequence[str], title: str) -> list[Row]:
    """Matches the files of parallel folders by their stems. Files that are in no column are passed over."""
    by_column = [_files_of(column, names, title) for column in columns]
    for column, files in zip(columns, by_column, strict=True):
        if not files:
            raise BuildError(f"{title} has no samples in a folder {column!r}.", "Correct the dataset's `columns`.")
    for column, files in zip(columns, by_column, strict=True):
        alone = [name for other in by_column for key, name in other.items() if key not in files]
        if alone:
            raise BuildError(
                f"{title} has no file in {column!r} to go with {abbreviate(alone)}.",
                "Add it, with the same name but for its ending, or remove the others of its row.",
            )
    return [tuple(files[key] for files in by_column) for key in by_column[0]]


def has_columns(names: Sequence[str], columns: Sequence[str]) -> bool:
    """Tells whether some of these files are in each of the columns."""
    return all(any(_without_column(name, column) is not None for name in names) for column in columns)


def _files_of(column: str, names: Sequence[str], title: str) -> dict[str, str]:
    """Returns a column's files, by the part of their names that the files of a row share."""
    keys = {name: key for name in names if (key := _without_column(name, column)) is not None}
    are_texts = all(map(is_text, keys))  # beside any other files, they are labels or notes
    found = defaultdict(list)
    for name, key in keys.items():
        if are_texts or not is_text(name):
            found[key].append(name)
    for alike in found.values():
        if len(alike) > 1:
            raise BuildError(f"{title} has several files for one sample: {abbreviate(alike)}.", "Keep one of them.")
    return {key: name for key, (name,) in found.items()}


def _without_column(name: str, column: str) -> str | None:
    """Returns a file's name without its ending and its column's name, or None if it is not in that column.

    The column may be a folder (`left/1.png`), the stem or one end of it (`1/left.png`, `1_left.png`), or the ending.
    """
    path = PurePosixPath(folded(name))
    column = folded(column).replace("\\", "/").strip("/")
    folders = f"/{path.parent}/"
    other_folders = folders.replace(f"/{column}/", "/", 1)
    stem = re.sub(rf"^{re.escape(column)}([-_. ]|$)|[-_. ]{re.escape(column)}$", "", path.stem, count=1)
    is_in_column = other_folders != folders or stem != path.stem or path.suffix[1:] == column.removeprefix(".")
    return str(PurePosixPath(other_folders, stem)) if is_in_column else None
