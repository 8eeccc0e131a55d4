"""Finds the dataset's file that a label file means."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from toolchain.data.listing import folded

Parts = tuple[str, ...]


class Matcher:
    """Finds a file by a name that may differ in case, slashes, leading folders or ending, if only one file fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._by_whole: defaultdict[Parts, set[str]] = defaultdict(set)
        self._by_end: defaultdict[Parts, set[str]] = defaultdict(set)
        for name in self._exact:
            *folders, last = _parts(name) or ("",)
            for parts in ((*folders, last), (*folders, PurePosixPath(last).stem)):
                self._by_whole[parts].add(name)
                for start in range(len(parts)):
                    self._by_end[parts[start:]].add(name)

    def __len__(self) -> int:
        return len(self._exact)

    def __call__(self, written: str) -> str | None:
        if written in self._exact:
            return written
        parts = _parts(written)
        fitting = self._by_whole.get(parts) or self._by_end.get(parts)
        for start in range(1, len(parts)):
            fitting = fitting or self._by_whole.get(parts[start:])
        return next(iter(fitting)) if fitting and len(fitting) == 1 else None


def _parts(name: str) -> Parts:
    return tuple(part for part in folded(name).replace("\\", "/").split("/") if part not in ("", ".", ".."))
