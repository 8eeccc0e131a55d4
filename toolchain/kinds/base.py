"""What a task is, and how the installed ones are found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from toolchain.data.nodes import LabelForm
from toolchain.discovery import discover
from toolchain.records.codec import Json, Symbol
from toolchain.records.reading import Decoder, Proposal, Reading
from toolchain.records.source import Signature

COMMON = f"{__package__}.workers"


@dataclass(frozen=True)
class Kind:
    """Its code is named as `module:name`, so that each piece enters only the keys of the steps that use it."""

    metric: str  # from a MetricInput to a Measure
    loss: str = f"{COMMON}.loss:Loss"  # what recovery lowers
    aligning_loss: str | None = None  # in its place, where the answers align the crops of an embedding
    difference: str = f"{COMMON}.difference:Differences"  # what the report shows of a sample
    reader: str = f"{COMMON}.reader:OutputReader"
    labels: LabelForm = field(default_factory=LabelForm)
    decoders: Mapping[str, Decoder] = field(default_factory=dict)  # with any, one must fit, or a model needs a metric
    answers: str | None = None  # from what is decoded to Answers. It runs on boards
    # Board code that makes one result of those for a picture's pieces: (decoded, width, height, picture).
    join: str | None = None
    reads_lines: bool = False  # a picture that is too long for the input is cut into windows
    gives_picture: bool = False  # its input may be cut into tiles, and its metric is given the pixels that were fed
    levels: str | None = None  # finds the `Levels` of such a picture, from the float model's outputs
    unit: str | None = None  # of its metric with labels. None for a score from 0 to 1
    is_generic: bool = False  # it knows nothing of what the outputs mean
    fits: Callable[[Signature], bool | str] = lambda _: False  # whether a model looks like one, or which decoder fits
    rivals: Callable[[Signature], list[str]] = lambda _: []  # decoders that neither shapes nor values tell apart
    unmistakable: tuple[str, ...] = ()  # decoders whose shapes hardly any other model has
    readings: Callable[[Signature], list[Proposal]] = lambda _: []  # for `init`: all that the shapes allow
    refines: str | None = None  # a task that its models also fit
    evidence: str | None = None  # for `init`: how well a model sees samples that have no labels
    verdict: str | None = None  # for `init`: whether the answers of a decoder behave as this task's must
    verdict_tells_task: bool = False  # a model of another task would not pass it
    labels_tell_task: bool = False  # labels that it can read are not meant for the task that it refines
    open_size: int | None = None  # `init`'s side for an input that is left open, where a classifier's is too small
    movement: str | None = None  # for a gate without labels: checks that the answers move with the image
    preset: str = "torch"  # `init`'s guess, for a colour model from PyTorch
    preset_for: Callable[[Signature, str], str | None] = lambda *_: None  # where a decoder reads several families
    class_count: Callable[[list[int], Decoder | None], int | None] = lambda *_: None  # from an output's sides above 1
    classes_in: Callable[[Signature, str | None], int | None] | None = None  # in its place, from all, and the decoder
    classes_with: Callable[[Signature, str | None, Json], int | None] | None = None  # also from the `decode` table
    has_classes: bool = True  # if not, no name from a dataset or from the model's metadata enters a bundle
    digests: bool = False  # its reader has a `digest`

    @property
    def finds_objects(self) -> bool:
        """Says whether its answers have boxes, which a pipeline can cut out."""
        return self.labels.places and not self.labels.images


@cache
def installed_kinds() -> dict[str, Kind]:
    return discover(__package__, "kind", "edgekiln.kinds")


def reading_of(task: str, decoder: str | None = None, settings: Json | None = None) -> Reading:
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
