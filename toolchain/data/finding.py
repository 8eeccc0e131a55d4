"""Finds the file or the address that a cell of a list names."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol
from urllib.parse import urljoin

from toolchain.data.file_kinds import has_sample_ending
from toolchain.data.listing import folded
from toolchain.sources.locations import is_remote, local_path

Entry = Path | str  # a file, or an address


class Finder(Protocol):
    def __call__(self, cell: str, /) -> Entry | None:
        """Returns what the cell names, or None if there is no such thing."""


class AddressFinder:
    """Finds the entries of a list that was itself downloaded. Such a list names no file on this machine."""

    def __init__(self, list_address: str) -> None:
        self._list_address = list_address

    def __call__(self, cell: str, /) -> str | None:
        return urljoin(self._list_address, cell) if is_remote(cell) or has_sample_ending(cell) else None


class FileFinder:
    """Looks for a file in several folders, and forgives the letter case of a list from Windows or macOS."""

    def __init__(self, folders: Sequence[Path], *, moved: Callable[[str], Path | None] | None = None) -> None:
        """Keeps where to look. `moved` finds a file whose path is that of another machine."""
        self._folders = folders
        self._moved = moved
        self._contents = cache(_by_folded_name)  # or each line of a long list would read its folder again
        self.relocated: dict[str, Path] = {}  # the cells that only `moved` has found

    def __call__(self, cell: str, /) -> Entry | None:
        if is_remote(cell):
            return cell
        if found := self._as_written(cell):
            return found
        if self._moved and has_sample_ending(cell) and (found := self._moved(cell)):
            self.relocated[cell] = found
        return found

    def _as_written(self, cell: str) -> Path | None:
        paths = [local_path(cell, folder) for folder in self._folders]
        for path in paths:
            if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
                return path
        for path in paths:
            found = self._in_any_case(path)
            if found and found.is_file():
                return found
        return None

    def _in_any_case(self, path: Path) -> Path | None:
        if os.path.exists(path):  # noqa: PTH110
            return path
        parent = self._in_any_case(path.parent) if path.parent != path else None
        return self._contents(parent).get(folded(path.name)) if parent else None


def _by_folded_name(folder: Path) -> dict[str, Path]:
    try:
        return {folded(each.name): each for each in sorted(folder.iterdir())}
    except OSError:
        return {}
