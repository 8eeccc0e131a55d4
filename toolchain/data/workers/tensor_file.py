"""Samples and outputs on disk: one file of arrays, written and read a sample at a time."""

import gzip
import json
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.files import check_room


class Section(NamedTuple):
    names: list[str]
    length: int
    records: Iterable[Mapping[str, Array]]


class Cut(NamedTuple):
    """A sample's picture, and the number of rows that its pieces take."""

    width: int
    height: int
    runs: int


def write_tensors(
    path: Path,
    names: list[str],
    count: int,
    records: Iterable[Mapping[str, Array]],
    appendix: Section | None = None,
    *,
    cuts: Sequence[Cut] | None = None,
    pictures: Sequence[int] | None = None,
) -> None:
    """An `appendix` is compressed, and only read by those who ask for it."""
    header: dict[str, object] = {"names": names, "count": count}
    if appendix:
        header["appendix"] = appendix[:2]
    if cuts is not None:
        header["cuts"] = cuts
    if pictures is not None:
        header["pictures"] = pictures
    with path.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        for row, record in zip(range(count), records, strict=True):
            if row == 0:
                needed = count * sum(np.asarray(record[name]).nbytes for name in names)
                check_room(path.parent, needed, f"Storing {count:,} samples")
            _write(file, names, record)
        if appendix:
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                for _, record in zip(range(appendix.length), appendix.records, strict=True):
                    _write(packed, appendix.names, record)


def write_pieces(
    path: Path,
    name: str,
    samples: Iterable[tuple[tuple[int, int], Sequence[Array]]],
    *,
    pictures: Sequence[int],
) -> int:
    """Writes a row for each piece of each sample, which comes with its width and height. Gives the number of rows.

    `pictures` has a number for each sample, which its copies and crops share.
    """
    cuts = []
    # The header comes first, but only the samples tell what it says.
    with tempfile.TemporaryFile(dir=path.parent) as rows:
        for (width, height), pieces in samples:
            cuts.append(Cut(width=width, height=height, runs=len(pieces)))
            for each in pieces:
                _write(rows, [name], {name: each[None]})
        count = sum(each.runs for each in cuts)
        check_room(path.parent, rows.tell(), f"Storing {len(cuts):,} samples")
        rows.seek(0)
        of_rows = [number for number, cut in zip(pictures, cuts, strict=True) for _ in range(cut.runs)]
        header = {"names": [name], "count": count, "cuts": cuts, "pictures": of_rows}
        with path.open("wb") as file:
            file.write(json.dumps(header).encode() + b"\n")
            shutil.copyfileobj(rows, file)
    return count


class TensorFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header = json.loads(file.readline())
        self.names: list[str] = header["names"]
        self._count: int = header["count"]
        self._appendix: tuple[list[str], int] | None = header.get("appendix")
        # Samples and the reference have them, where the model's pictures are cut into pieces.
        self.cuts = [Cut(*each) for each in header["cuts"]] if "cuts" in header else None
        # A number for each row, which the copies, crops and pieces of one picture share.
        self.pictures: Sequence[int] = header.get("pictures", range(self._count))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Tensors]:
        with self._path.open("rb") as file:
            file.readline()
            yield from _read(file, self.names, self._count)

    @property
    def has_appendix(self) -> bool:
        return self._appendix is not None

    def appendix(self) -> Iterator[Tensors]:
        with self._path.open("rb") as file:
            file.readline()
            deque(_read(file, self.names, self._count), 0)
            with gzip.GzipFile(fileobj=file) as packed:
                yield from _read(packed, *self._appendix or ([], 0))


def _write(file: BufferedIOBase, names: list[str], record: Mapping[str, Array]) -> None:
    for name in names:
        npy.write_array(file, np.asarray(record[name], order="C"), allow_pickle=False)


def _read(file: BufferedIOBase, names: list[str], count: int) -> Iterator[Tensors]:
    return ({name: npy.read_array(file) for name in names} for _ in range(count))
