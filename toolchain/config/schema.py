"""The tables of models.toml. Field descriptions become the JSON Schema and the reference page."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from toolchain.config.feed import FeedTable
from toolchain.config.front_ends.picture import InputSettings
from toolchain.config.gate import Gate
from toolchain.config.heads import HeadTable
from toolchain.config.section import Count, Number, Positive, Section, Share
from toolchain.config.values import AnyCase, Function, Name, Names, OneOrMany, Sha256, Text
from toolchain.config.variants import lower_keys

DATA_YAML = re.compile(r"(?P<file>(?!\w\w+://)[^#]*\.ya?ml)(#(?P<split>\w+))?", re.IGNORECASE)


def _regex(value: str) -> str:
    try:
        groups = re.compile(value).groups
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError("needs exactly one group, in parentheses, around the label")
    return value


def _two_ends(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError("black and white need two different values, such as [0, 255]")
    return ends


class ProjectInfo(Section):
    name: Name = Field("models", description="Starts the name of each bundle.")
    version: Name = Field("0.0.0", description="Goes into each bundle's name and manifest.")
    timeout: Positive = Field(7200, description="Seconds after which a step is stopped.")


class Dataset(Section):
    source: Text = Field(
        description="A folder, a list of files, a file of [texts](text.md#datasets), an archive, an `.npy`/`.npz` "
        "file, the URL of a file, or `data.yaml#split`."
    )
    sha256: Sha256 | None = Field(None, description="Pins the source file.")
    columns: Names = Field(
        (),
        description="Where a sample has [several files](inputs.md#rows-of-files): the parallel folders in `source` "
        "that hold them, or the columns of a list. In a table of texts: the column with the text, or those of a pair.",
    )
    labels: Text | None = Field(None, description="A file, folder or URL. Its form is recognised by content.")
    label_pattern: Annotated[str, AfterValidator(_regex)] | None = Field(
        None, description="A regular expression whose group takes the label from each file's name."
    )
    use_labels: bool = Field(True, description="False passes over its labels, such as those of a `data.yaml`.")
    label_offset: int = Field(0, description="Added to every label: 1 where class 0 of the model is background.")
    classes: Text | None = Field(None, description="A file of class names or synset ids, in the model's order.")
    limit: Count | None = Field(None, description="Uses a seeded subset of this many files or rows.")
    crops: Count | None = Field(None, description="Makes this many seeded crops of each image.")
    bits: Annotated[int, Field(ge=8, le=16)] | None = Field(
        None, description="How many bits its 16-bit images use, such as 12. That range becomes 0 to 255."
    )
    seed: int = Field(0, description="For `limit` and `crops`.")
    loader: Function | None = Field(None, description="Your own `module:function` that reads one file.")

    @model_validator(mode="after")
    def _one_source_of_labels(self) -> Self:
        if self.labels and self.label_pattern:
            raise ValueError("give `labels` or `label_pattern`, not both")
        return self

    @property
    def labelled(self) -> bool:
        return bool(self.labels or self.label_pattern or DATA_YAML.fullmatch(self.source)) and self.use_labels


class Decode(Section):
    min_score: Share | None = Field(
        None, description="The least score of a box, or of a class that counts as present. Unless set, the decoder's."
    )
    max_overlap: Share | None = Field(None, description="Of two boxes of a class that overlap more, one is dropped.")
    max_boxes: Annotated[Count, Field(le=10_000)] | None = Field(None, description="The most boxes in one image.")
    multi_label: bool | None = Field(None, description="A box counts for each class that scores, not only the best.")
    classes: Count | None = Field(
        None, description="How many columns are classes, where others follow and the model does not say."
    )
    keypoints: Count | None = Field(None, description="How many each object has, where the model does not say.")
    sigmas: tuple[Positive, ...] | None = Field(
        None,
        description="Each keypoint's tolerance. Unless set, COCO's for 17 keypoints, or else 1 over their number. "
        "For a [single pose](poses.md), from 0.025 to 0.05.",
    )
    anchors: tuple[tuple[Positive, ...], ...] | None = Field(
        None,
        description="A head's widths and heights at each stride, as the model's YAML file lists them.",
    )
    head: HeadTable | None = Field(
        None, description="Describes a detector's head, or how it differs from that of its `decoder`."
    )
    pixel_score: Share | None = Field(None, description="For `db`: from which a pixel is text. 0.3 unless set.")
    unclip: Annotated[Number, Field(ge=0, le=100)] | None = Field(
        None, description="For `db`: how far a line's core is grown. 1.5 unless set."
    )
    blank: Annotated[int, Field(strict=True)] | None = Field(
        None, description="For `ctc`: the class that is no symbol. 0 unless set, and -1 is the last."
    )
    alphabet: Text | None = Field(
        None, description="For `ctc`: a file with a symbol in each line, without the blank. Unless set, the model's."
    )
    range: Annotated[tuple[Number, ...], AfterValidator(_two_ends)] | None = Field(
        None, description="For `image_to_image`: the output's values for black and white. Unless set, they are found."
    )
    color: Annotated[Literal["rgb", "bgr"], AnyCase] | None = Field(
        None, description="For `image_to_image`: the order of the output's colours. Unless set, the input's."
    )

    @model_validator(mode="after")
    def _anchors_in_pairs(self) -> Self:
        counts = {len(each) for each in self.anchors or ()}
        if self.anchors is not None and (len(counts) != 1 or min(counts) % 2 or not min(counts)):
            raise ValueError("`anchors` needs the same number of widths and heights for each stride")
        return self


class Tuning(Section):
    dataset: Text = Field(description="Scores each trial. It may not be the validation set.")
    relative: Share | None = Field(
        None, description="The loss to accept, as a share of the float score. 0.01 unless set."
    )
    absolute: Share | None = Field(None, description="The loss to accept, in the metric itself.")
    max_trials: Count = Field(20, description="Gives up after this many.")

    @model_validator(mode="after")
    def _one_criterion(self) -> Self:
        if self.relative is not None and self.absolute is not None:
            raise ValueError("give `relative` or `absolute`, not both")
        return self


class Quantize(Section):
    per_channel: bool = Field(True, description="One weight scale per output channel, or one per tensor.")
    symmetric: bool = Field(False, description="Activations are centred on zero. Weights always are.")
    method: Annotated[Literal["minmax", "percentile", "kl"], AnyCase] | None = Field(
        None, description="Which of Neural Compressor's calibrators finds the ranges. Unless set, they compete."
    )
    float_ops: Names = Field((), description="Operator types to leave in float.")
    float_layers: Names = Field((), description="Nodes to leave in float, by name. `*` is a wildcard.")
    recover: bool = Field(True, description="Wins back lost accuracy. `tuning` takes its place.")
    effort: Annotated[Literal["fast", "normal", "high"], AnyCase] = Field(
        "normal", description="How much recovery tries. `fast` never learns, and `high` aims at half the loss."
    )
    float_budget: Share | None = Field(
        None,
        description="The most multiply-adds that recovery or tuning may leave in float. "
        "0.2 unless set, or 0.48 for a transformer.",
    )
    rewrites: bool = Field(
        True, description="Lets recovery reshape the network for the chip, in ways that do not change what it computes."
    )
    seed: int = Field(0, description="Chooses the calibration images that recovery holds apart, and seeds learning.")
    point: Annotated[dict[str, Text], BeforeValidator(lower_keys)] = Field(
        default_factory=dict,
        description="By target, or by variant for `rknn`: the name of the quantization to build, as a failed gate or "
        "the report gives it. Unless set, the cheapest that holds.",
    )
    tuning: Tuning | None = None


class Model(Section):
    source: Text = Field(description="A path, `https://`, `hf://`, `pypi://` or `keras://`.")
    sha256: Sha256 | None = Field(None, description="Pins the source file; for a hub model, its weights.")
    trust: bool = Field(False, description="Allows unpickling, Keras Lambda layers and a hub model's own code.")
    task: str = "generic"  # `document_type` holds these two to the tasks that are installed
    decoder: str | None = None
    metric: Function | None = Field(None, description="Your own `module:function`, in place of the task's metric.")
    calibration: Text | None = Field(
        None, description="A dataset's name. A quantized source needs none, nor does a later stage of a pipeline."
    )
    validation: Text | None = Field(
        None, description="A dataset's name. Unless set, a third of the calibration set is held apart."
    )
    targets: Annotated[tuple[Annotated[str, AnyCase], ...], OneOrMany] = Field(
        ("onnx",), min_length=1, description="What to build. A later stage of a pipeline follows the first, unless set."
    )
    inputs: Names = Field((), description="A frozen graph's input tensors. Its placeholders unless set.")
    outputs: Names = Field((), description="The tensors to keep as outputs, in this order.")
    cut: Names = Field((), description="Tensors at which to cut. What follows them runs on the host.")
    head: Annotated[Literal["model", "auto", "host"], AnyCase] | None = Field(
        None,
        description="Where a detector's boxes are decoded: in the compiled `model`, on the `host`, or there if that "
        "measures better (`auto`). Unless set, `auto` with a built-in decoder.",
    )
    spectrogram: Annotated[Literal["host", "model"], AnyCase] = Field(
        "host",
        description="Where [a spectrogram that the model begins with](models.md#a-spectrogram-inside-the-graph) is "
        "computed: on the `host`, or in float in the compiled `model`.",
    )
    fallback: bool = Field(
        False, description="After a failed gate, tries ever more accurate builds, and releases the first that passes."
    )
    shapes: dict[str, tuple[Count, ...]] = Field(
        default_factory=dict,
        description="Whole shapes by input name, for open dimensions other than an image's.",
    )
    input: InputSettings = Field(default_factory=InputSettings)
    feed: dict[Text, FeedTable] = Field(
        default_factory=dict, description="A table for each input, by its name, that says [how it is fed](inputs.md)."
    )
    decode: Decode = Field(default_factory=Decode)
    quantize: Quantize = Field(default_factory=Quantize)
    gate: Gate = Field(default_factory=Gate)


class TargetOptions(Section):
    UNRECORDED: ClassVar[frozenset[str]] = frozenset({"optional"})  # in a bundle: they are of one machine or variant
    HARDWARE: ClassVar[frozenset[str]] = frozenset()  # the keys that list chips, which a pipeline's stages share
    optional: bool = Field(False, description="Where the toolchain cannot run, the target is skipped, not failed.")

    @property
    def calibrates(self) -> bool:
        """Whether its variants may read the calibration samples."""
        return True
