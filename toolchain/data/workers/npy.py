"""Opens .npy and .npz files as streams, and refuses those that are far larger than they look."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from toolchain.board.arrays import Array
from toolchain.errors import BuildError

MAX_RATIO = 500  # only arrays that are nearly empty compress so well
RATIO_APPLIES_FROM = 10**8  # bytes
MAX_ROWS = 2_000_000
DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error)  # what reading a bad file raises


class StoredArray:
    """An array whose header has been read, and whose values are read when they are asked for."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        """Reads the header from a stream of `size` bytes."""
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._column_major, self._dtype = read_header(stream)
        self._stream = stream
        if self._dtype.hasobject:
            raise ValueError("it holds Python objects")
        if math.prod(self.shape) * self._dtype.itemsize > size:
            raise ValueError("it is shorter than its header says")

    def whole(self) -> Array:
        return self._read(self.shape, column_major=self._column_major)

    def rows(self) -> Iterator[Array]:
        if not self.shape:
            raise ValueError("an array has no rows")
        if self._column_major:
            yield from self.whole()
            return
        for _ in range(self.shape[0]):
            yield self._read(self.shape[1:])

    def check_rows(self, title: str) -> None:
        if self.shape and self.shape[0] > MAX_ROWS:
            raise BuildError(
                f"{title} has {self.shape[0]:,} rows, over the limit of {MAX_ROWS:,}.",
                "Save one sample in each row. A few thousand are enough.",
            )

    def _read(self, shape: tuple[int, ...], *, column_major: bool = False) -> Array:
        data = self._stream.read(math.prod(shape) * self._dtype.itemsize)
        return np.frombuffer(data, self._dtype).reshape(shape, order="F" if column_major else "C")


@contextmanager
def stored_arrays(path: Path, title: str) -> Iterator[dict[str, StoredArray]]:
    """Opens a file, and yields its arrays by name. That of an .npy file has an empty one."""
    size = path.stat().st_size
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        if not file.peek(2).startswith(b"PK"):
            yield {"": StoredArray(file, size)}
            return
        archive = stack.enter_context(zipfile.ZipFile(file))
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(RATIO_APPLIES_FROM, MAX_RATIO * size):
            raise BuildError(
                f"{title} unpacks to {unpacked / 10**6:,.0f} MB, over {MAX_RATIO} times its size.",
                "Check that it holds real samples. If it does, save it with numpy.savez, which does not compress.",
            )
        arrays = {}
        for member in archive.infolist():
            stream = stack.enter_context(archive.open(member))
            arrays[member.filename.removesuffix(".npy")] = StoredArray(stream, member.file_size)
        yield arrays
