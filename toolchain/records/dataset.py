"""A dataset's checked samples, and their labels."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from toolchain.records.codec import Files, Record

FEWEST_TO_VALIDATE = 5  # different samples, below which a gate gives no verdict
FEWEST_TO_CALIBRATE = 12  # samples, with which accuracy recovery can work
MOST_CROPS = 100_000
QUIET = 0.1  # the gain at which the gate hears each recording again
FileKind = Literal["images", "pixel arrays", "arrays", "sounds", "texts"]
SampleKind = Literal[FileKind, "rows"]  # a row has several files, each of its column's kind
ArrayShapes = dict[str, tuple[int, ...]]  # of arrays, by their names
ARRAY_KINDS = ("arrays", "pixel arrays")


class Column(Record):
    """One place in a dataset's rows: a column of its list, or one of its parallel folders."""

    name: str | None  # None in a list without a header
    kind: FileKind


def leading_column(columns: Sequence[Column]) -> int:
    """Returns the place of the file that stands for its row, as in labels: the first image, or else the first file."""
    return next((at for at, each in enumerate(columns) if each.kind == "images"), 0)


class SampleFile(Record, kw_only=True):
    """One file of a sample."""

    file: str
    sha256: str
    size: tuple[int, int] | None = None  # an image's width and height
    bits: int | None = None
    seconds: float | None = None  # a sound's length
    peak: float | None = None  # of its samples, where full scale is 1


class Sample(Record):
    """One sample of a dataset. Of a row, `file`, `size`, `bits` and `crop` are those of its leading file."""

    name: str
    file: str
    sha256: str
    size: tuple[int, int] | None = None  # an image's width and height
    bits: int | None = None
    crop: tuple[int, int, int, int] | None = None  # left, top, right and bottom
    copy_of: str | None = None  # the SHA-256 of another file that shows the same picture, or a part of it
    seconds: float | None = None  # a sound's length
    row: tuple[SampleFile, ...] | None = None  # a file for each of the dataset's columns
    peak: float | None = None  # of a sound
    gain: float | None = None  # by which its sound is multiplied
    excerpt: tuple[float, float] | None = None  # the start and end of the sound that is used, in seconds
    clip: str | None = None  # the folder of frames that it is one of, for a model with state

    @property
    def group(self) -> str:
        """A value that is the same for samples that are no independent evidence, such as crops of one picture."""
        return self.copy_of or self.sha256

    @cached_property
    def files(self) -> tuple[SampleFile, ...]:
        """The files of its row, or else its one file."""
        if self.row:
            return self.row
        only = SampleFile(
            file=self.file,
            sha256=self.sha256,
            size=self.size,
            bits=self.bits,
            seconds=self.seconds,
            peak=self.peak,
        )
        return (only,)

    @property
    def duration(self) -> float:
        """The length of its longest sound in seconds, or 0 if it has none."""
        return max(each.seconds or 0.0 for each in self.files)

    @property
    def played_seconds(self) -> float:
        """How much of its sound is used."""
        if self.excerpt is None:
            return self.duration
        start, end = self.excerpt
        return end - start

    def crop_of(self, file: SampleFile) -> tuple[int, int, int, int] | None:
        """Returns the part of one of its images that is kept. In one of another size, it is the same share."""
        if not (self.crop and self.size and file.size):
            return self.crop
        left, top, right, bottom = self.crop
        across = Fraction(file.size[0], self.size[0])
        down = Fraction(file.size[1], self.size[1])
        return int(left * across), int(top * down), math.ceil(right * across), math.ceil(bottom * down)


class DatasetIndex(Record, file="index.json"):
    kind: SampleKind
    samples: list[Sample]
    rows: int | None = None  # of a file that has a sample in each
    columns: list[Column] | None = None  # where its samples are rows of files
    shapes: ArrayShapes | None = None  # the largest of a sample's arrays, but for pictures

    @property
    def image_files(self) -> list[SampleFile]:
        """The image files of all its samples."""
        kinds = [each.kind for each in self.columns] if self.columns else [self.kind]
        return [sample.files[at] for sample in self.samples for at, kind in enumerate(kinds) if kind == "images"]

    @property
    def sound_files(self) -> list[SampleFile]:
        """The sound files of all its samples."""
        return [file for sample in self.samples for file in sample.files if file.seconds is not None]

    def used_files(self, files: Files) -> Files:
        """Returns those of a dataset's files that these samples have."""
        return {each.file: files[each.file] for sample in self.samples for each in sample.files}


def largest_shapes(first: ArrayShapes, second: ArrayShapes) -> ArrayShapes:
    """Returns the shapes of both, with the larger one where both have the name."""
    merged = second | first
    return {name: max(shape, second.get(name, ()), key=math.prod) for name, shape in merged.items()}


class Texts(Record, file="private/texts.json"):
    """A dataset's texts. In a folder, its file is no note, and so stays out of a shared cache."""

    by_sample: dict[str, list[str]]  # one text, or a pair


class Labels(Record, file="labels.json"):
    labels: list[Any]  # one for each sample, in the form of the task
    offset: int = 0
    names: list[str] | None = None  # of the classes, if their order had to be assumed
    by_name: bool = False  # they were looked up in `classes`
    spans: bool | None = None  # each is a list of a start, an end and a label, for spans of a recording's time


def duration_in_words(seconds: float) -> str:
    """Writes a length of sound for people: 42 s, 12 min or 3.5 h."""
    if seconds < 120:
        return f"{seconds:.3g} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"
