"""What a task is, and how the installed ones are found."""

from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cache

from toolchain.data.nodes import LabelForm
from toolchain.discovery import discover
from toolchain.records.codec import Json, Symbol
from toolchain.records.frozen import Frozen
from toolchain.records.reading import Decoder, Proposal, Reading
from toolchain.records.source import Signature

COMMON = f"{__package__}.workers"


class Kind(Frozen):
    """One task: how its labels are read, how its outputs are read and scored, and how `init` recognises it.

    Code that needs numpy is named as `module:name`, so that each piece enters only the keys of the steps that use it.
    """

    # Scoring.
    metric: str  # a function from a MetricInput to a Measure
    unit: str | None = None  # of the metric with labels. None for a score from 0 to 1
    labels: LabelForm = field(default_factory=LabelForm)
    loss: str = f"{COMMON}.loss:Loss"  # what recovery lowers
    aligning_loss: str | None = None  # replaces `loss` where the answers align the crops of an embedding
    difference: str = f"{COMMON}.difference:Differences"  # what the report shows of a sample
    movement: str | None = None  # checks, where there are no labels, that the answers move with the image

    # Reading the outputs.
    reader: str = f"{COMMON}.reader:OutputReader"
    decoders: Mapping[str, Decoder] = field(default_factory=dict)  # with any, one must fit, or a model needs a metric
    answers: str | None = None  # board code that makes Answers of what is decoded
    join: str | None = None  # board code that joins a picture's decoded pieces: (decoded, width, height, picture)
    levels: str | None = None  # finds the `Levels` of an output picture, from the float model's outputs
    is_generic: bool = False  # the task knows nothing of what the outputs mean
    reads_lines: bool = False  # a picture that is too long for the input is cut into windows
    gives_picture: bool = False  # the input may be cut into tiles, and the metric is given the pixels that were fed
    digests: bool = False  # the reader has a `digest`
    pools_tokens: bool = False  # it reads one vector for a text, so a model that gives one for each token is pooled

    # Counting the classes. Each of the functions replaces the one before it.
    has_classes: bool = True  # if not, no name from a dataset or from the model's metadata enters a bundle
    class_count: Callable[[list[int], Decoder | None], int | None] = lambda *_: None  # from an output's sides above 1
    classes_in: Callable[[Signature, str | None], int | None] | None = None  # from all outputs, and the decoder
    classes_with: Callable[[Signature, str | None, Json], int | None] | None = None  # also from the `decode` table
    yes_class: int | None = None  # the class that a model of sound detects, if it gives a single score

    # Recognising a model by its shapes.
    fits: Callable[[Signature], bool | str] = lambda _: False  # whether a model looks like one, or which decoder fits
    rivals: Callable[[Signature], list[str]] = lambda _: []  # decoders that neither shapes nor values tell apart
    unmistakable: tuple[str, ...] = ()  # decoders whose shapes hardly any other model has
    readings: Callable[[Signature], list[Proposal]] = lambda _: []  # every decoder and head that the shapes allow
    refines: str | None = None  # a task that this one's models also fit
    reads_sigmoids: bool = False  # a model of that task is guessed to have this one if its scores are independent

    # What `init` tries and guesses.
    evidence: str | None = None  # measures how well a model sees samples that have no labels
    verdict: str | None = None  # tells whether the answers of a decoder behave as this task's must
    verdict_tells_task: bool = False  # a model of another task would not pass `verdict`
    labels_tell_task: bool = False  # labels that this task can read are not meant for the task that it refines
    open_size: int | None = None  # the side of an input that is left open, where a classifier's is too small
    preset: str = "torch"  # the guess for a colour model from PyTorch
    preset_for: Callable[[Signature, str], str | None] = lambda *_: None  # where a decoder reads several families

    @property
    def finds_objects(self) -> bool:
        """Whether its answers have boxes, which a pipeline can cut out."""
        return self.labels.places and not self.labels.images


def classes_in_one_row(sides: list[int], decoder: Decoder | None) -> int | None:
    """Counts the classes of an output that is one row of scores. It serves as a `Kind.class_count`."""
    return sides[0] if len(sides) == 1 else None


@cache
def installed_kinds() -> dict[str, Kind]:
    """Returns the built-in tasks and those of plugins, by name."""
    return discover(__package__, "kind", "edgekiln.kinds")


def reading_of(task: str, decoder: str | None = None, settings: Json | None = None) -> Reading:
    """Returns what a worker needs to read the outputs of a model with this task."""
    kind = installed_kinds()[task]
    return Reading(
        task=task,
        reader=Symbol(kind.reader),
        decoder=decoder,
        decoders=dict(kind.decoders),
        needs_image=kind.labels.places,
        is_generic=kind.is_generic,
        unit=kind.unit,
        settings=settings or {},
        join=Symbol(kind.join) if kind.join else None,
    )
