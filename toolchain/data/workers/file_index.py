"""Writes the index of a dataset whose samples are rows of files, or files that are neither images nor arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from toolchain.data.requests import CheckFiles
from toolchain.data.workers.arrays import ArrayInspector, ArrayReader
from toolchain.data.workers.inventory import ImageInspector, cropped
from toolchain.data.workers.sounds import SoundInspector
from toolchain.data.workers.texts import sha256_of_text
from toolchain.engine.worker import tracked
from toolchain.records.dataset import (
    ArrayShapes,
    Column,
    DatasetIndex,
    FileKind,
    Sample,
    SampleFile,
    Texts,
    leading_column,
)


class Inspector(Protocol):
    """Checks the files of one column."""

    def inspect(self, name: str, path: Path) -> SampleFile:
        """Proves that a file can be read, or refuses it by name."""

    def finish(self) -> None:
        """Refuses what only all the files together show."""


class TextInspector:
    """Hashes the texts that an earlier step has decoded."""

    def __init__(self, texts: Mapping[str, list[str]]) -> None:
        self._texts = texts

    def inspect(self, name: str, path: Path) -> SampleFile:
        return SampleFile(file=name, sha256=sha256_of_text(self._texts[name], name))

    def finish(self) -> None:
        """Does nothing, since each text stands alone."""


def check_files(out: Path, request: CheckFiles) -> str:
    arrays = ArrayReader(request)
    texts = Texts.read(request.texts).by_sample if request.texts else {}
    inspectors = [_inspector_for(each.kind, request, arrays, texts) for each in request.columns]
    inspected: dict[tuple[int, str], SampleFile] = {}
    samples = []
    for name, row in tracked(request.rows.items(), "checking files", len(request.rows)):
        for at, file in enumerate(row):
            if (at, file) not in inspected:
                inspected[at, file] = inspectors[at].inspect(file, request.file[file])
        files = [inspected[at, file] for at, file in enumerate(row)]
        samples += cropped(_sample(name, files, request.columns), count=request.crops, seed=request.seed)

    if texts:
        _write_texts(out, texts, request)

    columns = []
    shapes: ArrayShapes = {}
    for at, (column, inspector) in enumerate(zip(request.columns, inspectors, strict=True)):
        inspector.finish()
        if isinstance(inspector, ArrayInspector):
            columns.append(replace(column, kind=inspector.kind))
            shapes |= {name or column.name or f"column {at + 1}": shape for name, shape in inspector.shapes.items()}
        else:
            columns.append(column)
    if len(columns) == 1:
        DatasetIndex(kind=columns[0].kind, samples=samples).save(out)
        return f"{len(samples):,} {columns[0].kind}"
    DatasetIndex(kind="rows", samples=samples, columns=columns, shapes=shapes or None).save(out)
    return f"{len(request.rows):,} rows of {len(columns)} files" + (
        f", {len(samples):,} crops" if request.crops else ""
    )


def _write_texts(out: Path, texts: Mapping[str, list[str]], request: CheckFiles) -> None:
    """Writes each row's text under the name of its sample."""
    by_sample = {name: [part for file in row for part in texts.get(file, ())] for name, row in request.rows.items()}
    (out / Texts.FILE).parent.mkdir()
    Texts(by_sample=by_sample).save(out)


def _inspector_for(
    kind: FileKind, request: CheckFiles, arrays: ArrayReader, texts: Mapping[str, list[str]]
) -> Inspector:
    inspectors: dict[FileKind, Inspector] = {
        "images": ImageInspector(request.bits),
        "arrays": ArrayInspector(arrays),
        "sounds": SoundInspector(),
        "texts": TextInspector(texts),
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
