"""Samples and outputs on disk: one file of arrays, written and read a sample at a time."""

import gzip
import json
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BufferedIOBase
from itertools import accumulate, islice, pairwise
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
    groups: Sequence[int] | None = None,
    recordings: Sequence[int] | None = None,
    clips: Sequence[int] | None = None,
    has_own_state: bool = False,
) -> None:
    """Writes `count` rows. An `appendix` is compressed, and only read by those who ask for it.

    `cuts`, `groups`, `recordings`, `clips` and `has_own_state` are as a `TensorFile` gives them back.
    """
    header: dict[str, object] = {"names": names, "count": count}
    if appendix:
        header["appendix"] = appendix[:2]
    if cuts is not None:
        header["cuts"] = cuts
    if groups is not None:
        header["groups"] = groups
    if recordings is not None:
        header["recordings"] = recordings
    if clips is not None:
        header["clips"] = clips
    if has_own_state:
        header["has_own_state"] = True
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
    groups: Sequence[int],
) -> int:
    """Writes a row for each piece of each sample, which comes with its width and height. Returns the number of rows.

    `groups` has a number for each sample.
    """
    cuts = []
    with tempfile.TemporaryFile(dir=path.parent) as rows:
        for (width, height), pieces in samples:
            cuts.append(Cut(width=width, height=height, runs=len(pieces)))
            for each in pieces:
                _write(rows, [name], {name: each[None]})
        lengths = [each.runs for each in cuts]
        header = {"names": [name], "count": sum(lengths), "cuts": cuts, "groups": _for_each_row(groups, lengths)}
        _write_with_header(path, header, rows)
    return sum(lengths)


def write_recordings(
    path: Path, names: list[str], recordings: Iterable[Iterable[Mapping[str, Array]]], *, groups: Sequence[int]
) -> int:
    """Writes the rows of each recording in order, and returns the number of rows.

    `groups` has a number for each recording.
    """
    lengths = []
    with tempfile.TemporaryFile(dir=path.parent) as rows:
        for recording in recordings:
            length = 0
            for row in recording:
                _write(rows, names, row)
                length += 1
            lengths.append(length)
        count = sum(lengths)
        header = {"names": names, "count": count, "recordings": lengths, "groups": _for_each_row(groups, lengths)}
        _write_with_header(path, header, rows)
    return count


def rewrite_rows(
    original: Path,
    path: Path,
    names: list[str],
    rows: Iterable[Mapping[str, Array]],
    *,
    clips: Sequence[int] | None = None,
) -> None:
    """Writes other values for each row of a samples' file, and keeps its cuts, groups and recordings."""
    stored = TensorFile(original)
    write_tensors(
        path,
        names,
        len(stored),
        rows,
        cuts=stored.cuts,
        groups=list(stored.groups),
        recordings=stored.recordings,
        clips=clips or stored.clips,
    )


def _for_each_row(groups: Sequence[int], lengths: Sequence[int]) -> list[int]:
    return [group for group, length in zip(groups, lengths, strict=True) for _ in range(length)]


def _write_with_header(path: Path, header: Mapping[str, object], rows: BufferedIOBase) -> None:
    """Copies the rows behind their header, which comes first but is known only once they are all made."""
    check_room(path.parent, rows.tell(), "Storing the samples")
    rows.seek(0)
    with path.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        shutil.copyfileobj(rows, file)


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
        # The number of rows that each sample takes, where the samples are recordings.
        self.recordings: list[int] | None = header.get("recordings")
        # The number of frames in each clip, where each frame is a sample of its own and state runs through them.
        self.clips: list[int] | None = header.get("clips")
        # A number for each row. The copies, crops and pieces of one picture share one, as a recording's rows do.
        self.groups: Sequence[int] = header.get("groups", range(self._count))
        # These are the outputs of a model that was fed its own state, and not the one that the samples hold.
        self.has_own_state: bool = header.get("has_own_state", False)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Tensors]:
        with self._path.open("rb") as file:
            file.readline()
            yield from _read(file, self.names, self._count)

    def at(self, rows: Iterable[int]) -> Iterator[Tensors]:
        """Yields only these rows of a samples' file, in which every row has the same shapes."""
        with self._path.open("rb") as file:
            start = len(file.readline())
            deque(_read(file, self.names, min(self._count, 1)), 0)
            row_bytes = file.tell() - start
            for row in rows:
                file.seek(start + row * row_bytes)
                yield from _read(file, self.names, 1)

    def few(self, count: int) -> Iterator[Tensors]:
        """Yields the first rows. Of recordings, which mostly begin alike, it yields rows from all over the file."""
        if not self.recordings or count >= self._count:
            return islice(self, count)
        return self.at((2 * number + 1) * self._count // (2 * count) for number in range(count))

    @property
    def recording_rows(self) -> list[range]:
        """The rows of each recording. In a file without recordings, each row stands alone."""
        return _consecutive(self.recordings or [1] * self._count)

    @property
    def streams(self) -> list[range]:
        """The rows that follow each other in time: those of each clip, or else of each recording."""
        return _consecutive(self.clips) if self.clips else self.recording_rows

    @property
    def starts(self) -> frozenset[int]:
        """The rows at which a model's state starts afresh."""
        return frozenset(rows.start for rows in self.streams)

    @property
    def has_appendix(self) -> bool:
        return self._appendix is not None

    def appendix(self) -> Iterator[Tensors]:
        with self._path.open("rb") as file:
            file.readline()
            deque(_read(file, self.names, self._count), 0)
            with gzip.GzipFile(fileobj=file) as packed:
                yield from _read(packed, *self._appendix or ([], 0))


def _consecutive(lengths: Iterable[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def _write(file: BufferedIOBase, names: list[str], record: Mapping[str, Array]) -> None:
    for name in names:
        npy.write_array(file, np.asarray(record[name], order="C"), allow_pickle=False)


def _read(file: BufferedIOBase, names: list[str], count: int) -> Iterator[Tensors]:
    return ({name: npy.read_array(file) for name in names} for _ in range(count))
