"""The one reader of sound files, for datasets and for bundles. It needs soundfile."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import numpy as np
import soundfile

from toolchain.board.arrays import Array

BLOCK = 2**16  # samples that are read at a time
LOUDEST = 16  # times full scale. A file of floats may go a little past it, but not by thousands
# A program that writes to a pipe cannot go back to the header, and states a huge length there.
UNKNOWN_LENGTH = 0x7F00_0000
SHORTEST_SHARE = 0.98  # of the stated length, which an MP3 file may only estimate
# libsndfile reads what there is of a file that was cut off, and tells of that only in its log.
SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
SHORT_OGG = "lacks an end-of-stream bit"


class SoundFileError(ValueError):
    """Says what is wrong with a file, as a clause: "it is empty"."""


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    """Keeps soundfile from seeking after each read, which spoils MP3, and fails on FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


class SoundFile:
    """A WAV, FLAC, Ogg or other file that libsndfile reads. It is known by its content, and not by its name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        with self._opened() as file:
            self.rate: int = file.samplerate
            self.channels: int = file.channels

    def blocks(self, excerpt: tuple[float, float] | None = None) -> Iterator[Array]:
        """Yields the samples as float32, with a column for each channel and full scale at 1.

        An `excerpt` is a start and an end in seconds. Without one, a file that was cut off is refused at its end.
        """
        with self._opened() as file:
            try:
                yield from self._excerpt(file, excerpt) if excerpt else self._all(file)
            except soundfile.LibsndfileError as error:
                raise SoundFileError(f"it is damaged or cut off ({_reason(error)})") from None

    def _opened(self) -> _ForwardFile:
        if os.path.isdir(self._path):  # noqa: PTH112 - it may be a str
            raise SoundFileError("it is a folder")
        if not os.stat(self._path).st_size:  # noqa: PTH116 - it may be a str
            raise SoundFileError("it is empty")
        try:
            return _ForwardFile(os.fsencode(self._path))
        except soundfile.LibsndfileError as error:
            raise SoundFileError(f"it is no WAV, FLAC or Ogg file that can be read ({_reason(error)})") from None

    def _all(self, file: _ForwardFile) -> Iterator[Array]:
        count = 0
        block = _read(file, BLOCK)
        while len(block):
            count += len(block)
            yield block
            block = _read(file, BLOCK)
        if _is_cut_off(file, count):
            raise SoundFileError(f"it is cut off after {count / self.rate:.2f} s")
        if not count:
            raise SoundFileError("it holds no sound")

    def _excerpt(self, file: _ForwardFile, excerpt: tuple[float, float]) -> Iterator[Array]:
        first, end = (round(seconds * self.rate) for seconds in excerpt)
        if first:
            file.seek(first)
        for start in range(first, end, BLOCK):
            yield _read(file, min(BLOCK, end - start))


def _read(file: _ForwardFile, count: int) -> Array:
    block: Array = file.read(count, dtype="float32", always_2d=True)
    peak = np.abs(block).max(initial=0)
    if not np.isfinite(peak):
        raise SoundFileError("it holds NaN or infinity")
    if peak > LOUDEST:
        raise SoundFileError(f"it holds floats of up to {peak:.3g}, where full scale is 1")
    return block


def _is_cut_off(file: _ForwardFile, count: int) -> bool:
    for stated, found in SHORT_DATA.findall(file.extra_info):
        if int(found) + 1 < int(stated) < UNKNOWN_LENGTH:  # some writers count a byte of padding
            return True
    is_short = count < SHORTEST_SHARE * file.frames and file.frames < UNKNOWN_LENGTH
    return is_short or SHORT_OGG in file.extra_info


def _reason(error: soundfile.LibsndfileError) -> str:
    return str(error.error_string).rstrip(".")
