"""Samples from .npy and .npz files, or from the user's loader, read one at a time."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.data.listing import subset
from toolchain.data.requests import CheckArrays, Loading
from toolchain.data.usercode import load_function
from toolchain.data.workers.images import title_of
from toolchain.data.workers.npy import DAMAGE, StoredArray, stored_arrays
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.dataset import ArrayShapes, DatasetIndex, FileKind, Sample, SampleFile, largest_shapes


class Loader(Protocol):
    def __call__(self, path: Path, /) -> object:
        """Returns an array, or a dict of them by input name."""


class ArraySample(NamedTuple):
    name: str
    file: str
    arrays: Tensors


def check_arrays(out: Path, request: CheckArrays) -> str:
    files = request.array
    inspector = ArrayInspector(ArrayReader(request))
    samples = []
    for each in tracked(read_samples(files, request, request.stacked), "checking arrays", len(files)):
        sha256 = inspector.sha256_of(each.arrays, name=each.name, title=title_of(each.file, files[each.file]))
        samples.append(Sample(name=each.name, file=each.file, sha256=sha256))
    if not samples:
        raise BuildError(f"{next(iter(files))} holds no samples.", "Its first axis should count them.")
    chosen = set(subset((sample.name for sample in samples), request.limit, request.seed))
    kept = [sample for sample in samples if sample.name in chosen]
    rows = len(samples) if request.stacked else None
    DatasetIndex(kind=inspector.kind, samples=kept, rows=rows, shapes=inspector.shapes or None).save(out)
    return f"{len(chosen):,} samples"


def _shapes_without_pictures(arrays: Tensors) -> ArrayShapes:
    """Returns the shapes that tell what a model takes. Pixels are resized to any, and a single number is a label."""
    return {name: value.shape for name, value in arrays.items() if value.size > 1 and value.dtype != np.uint8}


def read_samples(files: Files, how: Loading, stacked: bool) -> Iterator[ArraySample]:
    """Yields a sample for each file, or for each row of it where they are `stacked`."""
    reader = ArrayReader(how)
    for name, path in files.items():
        if stacked:
            for number, row in enumerate(reader.rows(name, path)):
                yield ArraySample(name=f"row {number}", file=name, arrays=row)
        else:
            yield ArraySample(name=name, file=name, arrays=reader.whole(name, path))


class ArrayReader:
    """Reads the arrays of a file, by the dataset's loader if it has one. That of an .npy file has an empty name."""

    def __init__(self, how: Loading) -> None:
        self._how = how

    @cached_property
    def _loader(self) -> Loader | None:
        return load_function(self._how.loader, self._how.code) if self._how.loader else None

    def whole(self, name: str, path: Path) -> Tensors:
        if self._loader:
            return _loaded(self._loader, name, path)
        with _opened(name, path) as arrays:
            return {key: array.whole() for key, array in arrays.items()}

    def rows(self, name: str, path: Path) -> Iterator[Tensors]:
        with _opened(name, path) as arrays:
            if len({array.shape[0] for array in arrays.values() if array.shape}) > 1:
                raise ValueError("its arrays differ in length")
            for array in arrays.values():
                array.check_rows(title_of(name, path))
            for row in zip(*(array.rows() for array in arrays.values()), strict=True):
                yield dict(zip(arrays, row, strict=True))


class ArrayInspector:
    """Proves that arrays hold only finite numbers, and notes their shapes and whether they could all be pixels."""

    def __init__(self, reader: ArrayReader) -> None:
        self._reader = reader
        self.kind: FileKind = "pixel arrays"
        self.shapes: ArrayShapes = {}  # the largest so far

    def inspect(self, name: str, path: Path) -> SampleFile:
        arrays = self._reader.whole(name, path)
        return SampleFile(file=name, sha256=self.sha256_of(arrays, name=name, title=title_of(name, path)))

    def sha256_of(self, arrays: Tensors, *, name: str, title: str) -> str:
        """Checks one sample's arrays, and returns the hash of their values."""
        self.shapes = largest_shapes(self.shapes, _shapes_without_pictures(arrays))
        sha256 = hashlib.sha256()
        for value in arrays.values():
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                raise BuildError(f"{title}: {name} holds NaN or infinity.", "Remove that sample.")
            if value.ndim > 1 and value.dtype != np.uint8:
                self.kind = "arrays"
            sha256.update(value.tobytes())
        return sha256.hexdigest()

    def finish(self) -> None:
        """Does nothing, since each file is checked by itself."""


@contextmanager
def _opened(name: str, path: Path) -> Iterator[Mapping[str, StoredArray]]:
    title = title_of(name, path)
    try:
        with stored_arrays(path, title) as arrays:
            yield arrays
    except DAMAGE as error:
        raise BuildError(
            f"{title} cannot be read: {error}.",
            "Save plain numeric arrays with numpy.save or numpy.savez, one sample in each row.",
        ) from None


def _loaded(load: Loader, name: str, path: Path) -> Tensors:
    # Loaders go by a file's ending, which a stored file has lost.
    link = Path("loaded", name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(path)
    try:
        value = load(link)
    finally:
        link.unlink()
    by_name = value if isinstance(value, Mapping) else {"": value}
    tensors = {key: np.asarray(each) for key, each in by_name.items()}
    if any(each.dtype.kind not in "fiub" for each in tensors.values()):
        raise BuildError(
            f"The loader gave no numbers for {name}.", "Return an array, or a dict of arrays by input name."
        )
    return tensors
