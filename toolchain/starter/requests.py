"""What `init` asks of its workers, and what they find."""

from dataclasses import field
from pathlib import Path
from typing import Literal

from toolchain.engine.step import Request
from toolchain.records.classes import ModelClasses
from toolchain.records.codec import Files, Json, Record, Symbol
from toolchain.records.files import ModelFiles
from toolchain.records.reading import Reading
from toolchain.records.source import Preprocessing
from toolchain.sources.requests import Load

GUESS = "GUESS"  # starts the comment of each line of models.toml that is one
NO_LABELS = "none"
AS_GIVEN = "as given"
PLAINEST_PRESET = "unit"  # the guess for a model of no known family

# How a setting is known. All but the first two are guesses.
Basis = Literal["model", "evidence", "best", "usual", "guess", "untried"]


class Candidate(Record, kw_only=True):
    """One way to read a model's outputs."""

    title: str  # which tells it from the others of its task
    decoder: str | None  # None for a task that has none
    decode: Json  # the model's `decode` table
    preset: str  # how models that are read so are usually fed
    classes: ModelClasses
    is_unmistakable: bool = False  # the outputs have its shapes, and hardly any other model's do
    has_twin: bool = False  # another reads the same outputs otherwise, and only labels can tell which is right


class PossibleTask(Record, kw_only=True):
    """A task that the model may have."""

    reading: Reading
    candidates: list[Candidate]  # the likeliest first
    metric: Symbol
    evidence: Symbol | None
    verdict: Symbol | None
    fits: bool  # the outputs have the shapes of this task's
    verdict_tells_task: bool
    reads_lines: bool
    gives_picture: bool
    labellings: list[str]  # the ways in which it could read the labels, the plainest first

    @property
    def task(self) -> str:
        return self.reading.task


class Try(Request, worker=".workers.trial:try_settings"):
    """A request to find a model's task, decoder and preprocessing by running it on images."""

    model: ModelFiles  # with its signature
    image: Files
    index: Path
    labels: Files  # with a folder for each task and labelling
    possible_tasks: list[PossibleTask]  # the likeliest first


class Finding(Record, kw_only=True):
    """The value that was chosen for one setting, and how."""

    chosen: str
    basis: Basis
    scores: dict[str, float] = field(default_factory=dict)  # of those that were tried to the end, the best first
    others: int = 0  # how many more could not be read, or fell behind early


class Findings(Record, file="findings.json", kw_only=True):
    """All that was found of a model's task, and of how it is fed and read."""

    task: str | None  # None where neither the outputs nor the labels suggest one
    task_basis: Basis
    decoder: str | None = None
    decode: Json = field(default_factory=dict)
    preprocessing: Preprocessing | None  # None where the model brings all of it, or takes no pixels
    settled: dict[str, Finding]  # of decoder, scale, color, resize and labels, those that apply
    failures: list[str] | None = None  # where nothing reads the outputs: what came nearest, and why it did not
    metric: str | None = None
    unit: str | None = None
    samples: int = 0
    score: float | None = None
    doubt: str | None = None  # why a gate would give no verdict
    caveat: str | None = None  # why the decoder is not shown to be right
    labels_problem: str | None = None  # why the labels settled nothing
    passed_over: dict[str, str] = field(default_factory=dict)  # by likelier task: why the labels did not bear it out

    @property
    def is_understood(self) -> bool:
        return self.failures is None

    def chosen(self, key: str) -> str | None:
        return self.settled[key].chosen if key in self.settled else None


class FitWindow(Load, worker=".workers.windows:fit_window"):
    """A request for the length of sound that a model with state takes in one step."""


class WindowFit(Record, file="window.json", kw_only=True):
    """What a graph tells of its windows of sound. Each is None where it tells nothing."""

    window: int | None = None  # in samples
    hop: int | None = None


class MeasureArrays(Request, worker=".workers.arrays:measure_arrays"):
    array: Files
    index: Path


class ArrayShapes(Record, file="shapes.json"):
    shapes: dict[str, tuple[int, ...]]  # of the first sample's arrays, by name. One that is alone has none
    are_alike: bool  # all the samples that were looked at have these
