"""Samples from .npy and .npz files, or from the user's loader, read one at a time."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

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
from toolchain.records.dataset import DatasetIndex, Sample


def check_arrays(out: Path, request: CheckArrays) -> str:
    array = request.array
    samples = []
    pixels = True
    for name, file, tensors in tracked(read_samples(array, request, request.stacked), "checking arrays", len(array)):
        digest = hashlib.sha256()
        for value in tensors.values():
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                raise BuildError(f"{title_of(file, array[file])}: {name} holds NaN or infinity.", "Remove that sample.")
            digest.update(value.tobytes())
        pixels &= all(value.dtype == np.uint8 for value in tensors.values() if value.ndim > 1)
        samples.append(Sample(name, file, digest.hexdigest()))
    if not samples:
        raise BuildError(f"{next(iter(array))} holds no samples.", "Its first axis should count them.")
    chosen = set(subset((sample.name for sample in samples), request.limit, request.seed))
    kept = [sample for sample in samples if sample.name in chosen]
    DatasetIndex("pixel arrays" if pixels else "arrays", kept, len(samples) if request.stacked else None).save(out)
    return f"{len(chosen):,} samples"


def read_samples(files: Files, how: Loading, stacked: bool) -> Iterator[tuple[str, str, Tensors]]:
    """Each sample's name, file and arrays."""
    load = load_function(how.loader, how.code) if how.loader else None
    for name, path in files.items():
        if load:
            yield name, name, _loaded(load, name, path)
            continue
        try:
            with stored_arrays(path, title_of(name, path)) as arrays:
                if stacked:
                    for number, row in enumerate(_rows(arrays, title_of(name, path))):
                        yield f"row {number}", name, row
                else:
                    yield name, name, {key: array.whole() for key, array in arrays.items()}
        except DAMAGE as error:
            raise BuildError(
                f"{title_of(name, path)} cannot be read: {error}.",
                "Save plain numeric arrays with numpy.save or numpy.savez, one sample in each row.",
            ) from None


def _rows(arrays: Mapping[str, StoredArray], title: str) -> Iterator[Tensors]:
    if len({array.shape[0] for array in arrays.values() if array.shape}) > 1:
        raise ValueError("its arrays differ in length")
    for array in arrays.values():
        array.check_rows(title)
    for row in zip(*(array.rows() for array in arrays.values()), strict=True):
        yield dict(zip(arrays, row, strict=True))


def _loaded(load: Callable[..., Any], name: str, path: Path) -> Tensors:
    # Loaders go by a file's ending, which a stored file has lost.
    link = Path("loaded", name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(path)
    try:
        value = load(link)
    finally:
        link.unlink()
    tensors = {key: np.asarray(each) for key, each in (value if isinstance(value, Mapping) else {"": value}).items()}
    if any(each.dtype.kind not in "fiub" for each in tensors.values()):
        raise BuildError(
            f"The loader gave no numbers for {name}.", "Return an array, or a dict of arrays by input name."
        )
    return tensors
