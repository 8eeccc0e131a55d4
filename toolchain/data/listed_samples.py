"""Makes a dataset's samples of the lines of its list, once the files that those name are here."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data.finding import Entry
from toolchain.data.listing import folded, usable
from toolchain.data.lists import FileList
from toolchain.data.requests import TextCell
from toolchain.data.rows import SampleFiles, in_rows, one_file_each
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.sources.locations import identity_of


def folder_for(address: str) -> str:
    """Returns a folder of its own for an address in a list, since two may end in the same name."""
    return hashlib.sha256(identity_of(address).encode()).hexdigest()[:8]


def samples_of_list(listed: FileList, *, source: Files, members: Files, settings: Dataset, title: str) -> SampleFiles:
    """Returns a sample for each line. `source` has the list itself, and `members` the files that it names."""
    has_loader = bool(settings.loader)
    files, names = _named_entries(listed.entries, members)
    if not listed.rows or (len(listed.headings) == 1 and not settings.columns):
        return one_file_each(usable(files, title, anything=has_loader), has_loader=has_loader)

    ((list_name, list_path),) = source.items()
    cells: dict[str, TextCell] = {}

    def name_of(entry: Entry | TextCell) -> str:
        if not isinstance(entry, TextCell):
            return names[entry]
        name = f"{list_name}, line {entry.line}"
        cells[name] = entry
        return name

    headings, places = _chosen_columns(listed.headings, settings.columns, title)
    rows = list(dict.fromkeys(tuple(name_of(row[at]) for at in places) for row in listed.rows))
    files = {**files, **dict.fromkeys(cells, list_path)}
    return in_rows(files, headings, rows, has_loader=has_loader, cells=cells)


def _chosen_columns(
    headings: Sequence[str | None], wanted: Sequence[str], title: str
) -> tuple[Sequence[str | None], Sequence[int]]:
    """Returns the names and places of a list's columns. `wanted` chooses by heading, or else names them all."""
    known = [folded(each or "") for each in headings]
    if wanted and all(folded(each) in known for each in wanted):
        return wanted, [known.index(folded(each)) for each in wanted]
    if wanted and len(wanted) != len(headings):
        raise BuildError(
            f"{title} has {len(headings)} file(s) in a line, but its `columns` names {len(wanted)}.",
            "Name each of them in order, or name only columns that the list has headings for.",
        )
    # Renaming would silently give a column that the user knows by its heading another's name.
    moved = [name for name, heading in zip(wanted, known, strict=False) if folded(name) in set(known) - {heading}]
    if moved:
        unknown = next(name for name in wanted if folded(name) not in known)
        raise BuildError(f"{title} has no column {unknown!r}.", "Correct the dataset's `columns`.")
    return wanted or headings, range(len(headings))


def _named_entries(entries: Sequence[Entry], members: Files) -> tuple[Files, Mapping[Entry, str]]:
    """Returns a list's files by their names, and the name of each entry. Downloads lose their folders if they can."""
    if all(isinstance(each, Path) for each in entries):
        by_path = {os.path.normpath(path): name for name, path in members.items()}
        return members, {each: by_path[os.path.normpath(each)] for each in entries}
    short = {name: name.partition("/")[2] for name in members}
    if len(set(short.values())) < len(short):
        short = {name: name for name in members}
    by_folder = {name.partition("/")[0]: short[name] for name in members}
    files = {short[name]: path for name, path in members.items()}
    return files, {each: by_folder[folder_for(str(each))] for each in entries}
