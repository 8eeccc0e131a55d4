"""Makes the rows that a model is fed of a dataset, once, for calibration, the reference and every target."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from toolchain.board.arrays import Tensors
from toolchain.data.columns import inputs_by_file, places_of
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.arrays import ArrayReader, read_samples
from toolchain.data.workers.front_ends.base import Given, Reader
from toolchain.data.workers.front_ends.choice import FRONT_ENDS
from toolchain.data.workers.front_ends.picture import PictureReader
from toolchain.data.workers.host_spectrogram import apply_spectrogram
from toolchain.data.workers.images import title_of
from toolchain.data.workers.tensor_file import write_pieces, write_recordings, write_tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.contract import takes_recordings
from toolchain.records.dataset import ARRAY_KINDS, DatasetIndex, Sample, SampleFile, Texts
from toolchain.records.files import SAMPLES


class Feeder(NamedTuple):
    """A reader, and the place among a sample's files of the one that it reads."""

    read: Reader
    column: int


def make_samples(out: Path, request: MakeSamples) -> str:
    """Writes the samples' file. It has no values for state, which no file gives."""
    summary = _write_rows(out, request)
    if request.spectrogram:
        apply_spectrogram(out, request.spectrogram, list(request.network_inputs))
    return summary


def _write_rows(out: Path, request: MakeSamples) -> str:
    index = DatasetIndex.read(request.index)
    count = len(index.samples)
    samples = tracked(_files_of_samples(request, index), "preparing samples", count)
    numbers: dict[str, int] = {}
    groups = [numbers.setdefault(each.group, len(numbers)) for each in index.samples]

    places = places_of(request.inputs, index.columns)
    first = request.inputs[0]
    if len(request.inputs) == 1 and first.picture and first.picture.overlap is not None:
        reader = PictureReader(first, request)
        pieces = (reader.pieces(files[places[first.name]]) for files in samples)
        runs = write_pieces(out / SAMPLES, first.name, pieces, groups=groups)
        return f"{count:,} samples in {runs:,} pieces"

    feeders = [
        Feeder(read=FRONT_ENDS[inputs[0].front_end].reader(inputs, request), column=places[inputs[0].name])
        for inputs in inputs_by_file(request.inputs)
    ]
    names = [each.name for each in request.inputs if not each.state]
    rows = (_rows_of(files, feeders) for files in samples)
    if takes_recordings(request.inputs):
        steps = write_recordings(out / SAMPLES, names, rows, groups=groups)
        return f"{count:,} recordings in {steps:,} steps"
    write_tensors(out / SAMPLES, names, count, (row for (row,) in rows), groups=groups)
    return f"{count:,} samples"


def _files_of_samples(request: MakeSamples, index: DatasetIndex) -> Iterator[list[Given]]:
    """Yields the files of each sample, in the order of the dataset's columns."""
    texts = Texts.read(request.texts).by_sample if request.texts else {}
    reader = ArrayReader(request)
    if index.rows and index.kind in ARRAY_KINDS:
        wanted = {sample.name: sample for sample in index.samples}
        for each in read_samples(request.image, request, stacked=True):
            if sample := wanted.get(each.name):
                yield [_given(sample, sample.files[0], request, arrays=each.arrays)]
        return
    kinds = [each.kind for each in index.columns] if index.columns else [index.kind]
    for sample in index.samples:
        files = []
        for file, kind in zip(sample.files, kinds, strict=True):
            arrays = reader.whole(file.file, request.image[file.file]) if kind in ARRAY_KINDS else None
            given = _given(sample, file, request, arrays=arrays)
            files.append(replace(given, text=texts[sample.name]) if kind == "texts" else given)
        yield files


def _given(sample: Sample, file: SampleFile, request: MakeSamples, *, arrays: Tensors | None) -> Given:
    path = request.image[file.file]
    return Given(sample=sample, file=file, path=path, title=title_of(file.file, path), arrays=arrays)


def _rows_of(files: Sequence[Given], feeders: Sequence[Feeder]) -> Iterable[Tensors]:
    """Joins the rows that a sample's files give. One that gives a single row, such as a picture, is in every step."""
    if len(feeders) == 1:
        return feeders[0].read(files[feeders[0].column])
    parts = [list(each.read(files[each.column])) for each in feeders]
    steps = max(map(len, parts))
    if any(len(part) not in (1, steps) for part in parts):
        lengths = [f"{len(part):,} in {files[each.column].title}" for each, part in zip(feeders, parts, strict=True)]
        raise BuildError(
            f"The inputs of one sample differ in their number of steps: {', '.join(lengths)}.",
            "Make them equally long.",
        )
    repeated = [part if len(part) == steps else part * steps for part in parts]
    return [{name: value for row in step for name, value in row.items()} for step in zip(*repeated, strict=True)]
