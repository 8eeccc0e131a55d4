"""Samples and outputs on disk: one file of arrays, written and read a sample at a time."""

import gzip
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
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


def write_tensors(
    path: Path, names: list[str], count: int, records: Iterable[Mapping[str, Array]], appendix: Section | None = None
) -> None:
    """An `appendix` is compressed, and only read by those who ask for it."""
    header = {"names": names, "count": count} | ({"appendix": appendix[:2]} if appendix else {})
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


class TensorFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header = json.loads(file.readline())
        self.names: list[str] = header["names"]
        self._count: int = header["count"]
        self._appendix: tuple[list[str], int] | None = header.get("appendix")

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
