"""Writes the index of a dataset whose samples are rows of files, or files that are neither images nor arrays."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from toolchain.data.requests import CheckFiles
from toolchain.data.workers.arrays import ArrayInspector, ArrayReader
from toolchain.data.workers.inventory import ImageInspector, cropped
from toolchain.data.workers.sounds import SoundInspector
from toolchain.engine.worker import tracked
from toolchain.records.dataset import Column, DatasetIndex, FileKind, Sample, SampleFile, leading_column


class Inspector(Protocol):
    """Checks the files of one column."""

    def inspect(self, name: str, path: Path) -> SampleFile:
        """Proves that a file can be read, or refuses it by name."""

    def finish(self) -> None:
        """Refuses what only all the files together show."""


def check_files(out: Path, request: CheckFiles) -> str:
    arrays = ArrayReader(request)
    inspectors = [_inspector_for(each.kind, request, arrays) for each in request.columns]
    inspected: dict[tuple[int, str], SampleFile] = {}
    samples = []
    for name, row in tracked(request.rows.items(), "checking files", len(request.rows)):
        for at, file in enumerate(row):
            if (at, file) not in inspected:
                inspected[at, file] = inspectors[at].inspect(file, request.file[file])
        files = [inspected[at, file] for at, file in enumerate(row)]
        samples += cropped(_sample(name, files, request.columns), count=request.crops, seed=request.seed)

    columns = []
    for column, inspector in zip(request.columns, inspectors, strict=True):
        inspector.finish()
        columns.append(replace(column, kind=inspector.kind) if isinstance(inspector, ArrayInspector) else column)
    if len(columns) == 1:
        DatasetIndex(kind=columns[0].kind, samples=samples).save(out)
        return f"{len(samples):,} {columns[0].kind}"
    DatasetIndex(kind="rows", samples=samples, columns=columns).save(out)
    return f"{len(request.rows):,} rows of {len(columns)} files" + (
        f", {len(samples):,} crops" if request.crops else ""
    )


def _inspector_for(kind: FileKind, request: CheckFiles, arrays: ArrayReader) -> Inspector:
    inspectors: dict[FileKind, Inspector] = {
        "images": ImageInspector(request.bits),
        "arrays": ArrayInspector(arrays),
        "sounds": SoundInspector(),
    }
    return inspectors[kind]


def _sample(name: str, files: Sequence[SampleFile], columns: Sequence[Column]) -> Sample:
    leading = files[leading_column(columns)]
    sample = Sample(
        name=name,
        file=leading.file,
        sha256=leading.sha256,
        size=leading.size,
        bits=leading.bits,
        seconds=leading.seconds,
        peak=leading.peak,
    )
    if len(files) == 1:
        return sample
    of_all = hashlib.sha256(" ".join(each.sha256 for each in files).encode()).hexdigest()
    return replace(sample, sha256=of_all, row=tuple(files))
