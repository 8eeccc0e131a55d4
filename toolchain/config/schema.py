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
    name: Name = Field("models", description="The project's name, with which each bundle's name starts.")
    version: Name = Field("0.0.0", description="The project's version, for each bundle's name and manifest.")
    timeout: Positive = Field(7200, description="The seconds after which a step is stopped.")


class Dataset(Section):
    source: Text = Field(
        description="Where the samples are: a folder, a list of files, a file of [texts](text.md#datasets), an "
        "archive, an `.npy` or `.npz` file, the URL of a file, or `data.yaml#split`."
    )
    sha256: Sha256 | None = Field(None, description="The SHA-256 that the `source` file must have.")
    columns: Names = Field(
        (),
        description="For samples with [several files](inputs.md#rows-of-files), the folders in `source` or the "
        "columns of the list that hold them. For a table of texts, the column with the text, or the two columns of a "
        "pair.",
    )
    labels: Text | None = Field(
        None, description="The file, folder or URL of the labels. Their format is recognised from their content."
    )
    label_pattern: Annotated[str, AfterValidator(_regex)] | None = Field(
        None, description="A regular expression with one group, which takes the label from each file's name."
    )
    use_labels: bool = Field(
        True, description="If false, the dataset's labels are ignored, such as those of a `data.yaml`."
    )
    label_offset: int = Field(
        0, description="A number to add to every label. Use 1 if the model's class 0 is the background."
    )
    classes: Text | None = Field(None, description="A file of class names or synset ids, in the model's order.")
    limit: Count | None = Field(None, description="Uses only this many files or rows, picked at random by `seed`.")
    crops: Count | None = Field(None, description="Makes this many random crops of each image, by `seed`.")
    bits: Annotated[int, Field(ge=8, le=16)] | None = Field(
        None,
        description="How many bits the dataset's 16-bit images really use, such as 12. That range is scaled to 0 to "
        "255.",
    )
    seed: int = Field(0, description="The random seed for `limit` and `crops`.")
    loader: Function | None = Field(None, description="Your own `module:function` that reads one file of the dataset.")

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
        None,
        description="The lowest score at which a box is kept, or a class counts as present. The default is the "
        "decoder's.",
    )
    max_overlap: Share | None = Field(
        None, description="The IoU threshold of non-maximum suppression. The default is the decoder's."
    )
    max_boxes: Annotated[Count, Field(le=10_000)] | None = Field(
        None, description="The most boxes that are kept for one image. The default is the decoder's."
    )
    multi_label: bool | None = Field(
        None,
        description="If true, a box is reported for every class that scores enough, and not only for its best class.",
    )
    classes: Count | None = Field(
        None,
        description="The number of classes. Needed only if other columns follow the classes, and the model does not "
        "state it.",
    )
    keypoints: Count | None = Field(
        None, description="The number of keypoints of each object, if the model does not state it."
    )
    sigmas: tuple[Positive, ...] | None = Field(
        None,
        description="Each keypoint's tolerance, as in COCO's keypoint similarity. The default is COCO's for 17 "
        "keypoints, and otherwise 1 divided by their number. For a [single pose](poses.md), it is from 0.025 to 0.05.",
    )
    anchors: tuple[tuple[Positive, ...], ...] | None = Field(
        None, description="The anchors' widths and heights at each stride, as the model's YAML file lists them."
    )
    head: HeadTable | None = Field(
        None,
        description="A table that [describes a detector's head](heads.md), or how it differs from the head of its "
        "`decoder`.",
    )
    pixel_score: Share | None = Field(
        None, description="For the decoder `db`, the score from which a pixel counts as text. The default is 0.3."
    )
    unclip: Annotated[Number, Field(ge=0, le=100)] | None = Field(
        None,
        description="For the decoder `db`, how far each region of text is expanded: PaddleOCR's unclip ratio. The "
        "default is 1.5.",
    )
    blank: Annotated[int, Field(strict=True)] | None = Field(
        None,
        description="For the decoder `ctc`, the number of the blank class. The default is 0, and -1 means the last "
        "class.",
    )
    alphabet: Text | None = Field(
        None,
        description="For the decoder `ctc`, a file with one symbol on each line, without the blank. The default is "
        "the alphabet in the model.",
    )
    range: Annotated[tuple[Number, ...], AfterValidator(_two_ends)] | None = Field(
        None,
        description="For `image_to_image`, the output's values for black and for white. By default they are found "
        "from the outputs.",
    )
    color: Annotated[Literal["rgb", "bgr"], AnyCase] | None = Field(
        None, description="For `image_to_image`, the colour order of the output. The default is the input's."
    )

    @model_validator(mode="after")
    def _anchors_in_pairs(self) -> Self:
        if self.anchors is None:
            return self
        counts = {len(each) for each in self.anchors}
        if len(counts) != 1 or min(counts) == 0 or min(counts) % 2:
            raise ValueError("`anchors` needs the same number of widths and heights for each stride")
        return self


class Tuning(Section):
    dataset: Text = Field(description="The dataset on which each trial is scored. It must not be the validation set.")
    relative: Share | None = Field(
        None,
        description="The acceptable drop in the metric, as a share of the float model's score. The default is 0.01.",
    )
    absolute: Share | None = Field(
        None, description="The acceptable drop in the metric's own units, in place of `relative`."
    )
    max_trials: Count = Field(20, description="The number of trials after which tuning fails.")

    @model_validator(mode="after")
    def _one_criterion(self) -> Self:
        if self.relative is not None and self.absolute is not None:
            raise ValueError("give `relative` or `absolute`, not both")
        return self


class Quantize(Section):
    per_channel: bool = Field(
        True,
        description="If true, weights have a scale for each output channel. If false, they have one for each tensor.",
    )
    symmetric: bool = Field(
        False, description="If true, the ranges of activations are centred on zero, as those of weights always are."
    )
    method: Annotated[Literal["minmax", "percentile", "kl"], AnyCase] | None = Field(
        None,
        description="The calibrator of Neural Compressor that chooses all ranges. By default, [the best is picked for "
        "each tensor](../explanation/quantization.md#calibration).",
    )
    float_ops: Names = Field((), description="Operator types to leave in float, such as `Sigmoid`.")
    float_layers: Names = Field((), description="Nodes to leave in float, by name. `*` is a wildcard.")
    recover: bool = Field(
        True,
        description="If true, edgekiln [wins back the accuracy](../explanation/quantization.md#recovery) that plain "
        "int8 loses. A `tuning` table replaces this.",
    )
    effort: Annotated[Literal["fast", "normal", "high"], AnyCase] = Field(
        "normal",
        description="[How hard](../explanation/quantization.md#effort) recovery tries. `fast` makes fewer trials than "
        "`normal` and never refits the weights. `high` aims at half the loss.",
    )
    float_budget: Share | None = Field(
        None,
        description="The largest share of the multiply-adds that recovery or tuning may leave in float. The default "
        "is 0.2, or 0.48 for a transformer.",
    )
    rewrites: bool = Field(
        True,
        description="If true, recovery may [reshape the network](../explanation/rewrites.md) to run faster on the "
        "chip, without changing what it computes.",
    )
    seed: int = Field(
        0, description="The random seed for recovery, which decides the calibration samples that it holds apart."
    )
    point: Annotated[dict[str, Text], BeforeValidator(lower_keys)] = Field(
        default_factory=dict,
        description="[Names the quantization to build](../explanation/precision.md#pinning-a-point), in a table by "
        "target, or for `rknn` also by variant or chip. By default, the fastest that is accurate enough is built.",
    )
    tuning: Tuning | None = None


class Model(Section):
    source: Text = Field(
        description="The model's path, or an address that starts with `https://`, `hf://`, `pypi://` or `keras://`."
    )
    sha256: Sha256 | None = Field(
        None, description="The SHA-256 that the source file must have. For a model from the hub, that of its weights."
    )
    trust: bool = Field(
        False,
        description="If true, loading the model may run its code: pickles, Keras Lambda layers and a hub model's own "
        "Python.",
    )
    task: str = "generic"  # `model_type` limits this and `decoder` to what is installed
    decoder: str | None = None
    metric: Function | None = Field(
        None, description="Your own `module:function` that scores a sample, in place of the task's metric."
    )
    calibration: Text | None = Field(
        None,
        description="The name of the dataset to quantize with. A source that is already quantized needs none, nor "
        "does a later stage of a pipeline.",
    )
    validation: Text | None = Field(
        None,
        description="The name of the dataset on which the gate judges each variant. By default, a third or more of "
        "the calibration set is used for this instead.",
    )
    targets: Annotated[tuple[Annotated[str, AnyCase], ...], OneOrMany] = Field(
        ("onnx",),
        min_length=1,
        description="The targets to build for. A later stage of a pipeline has the first stage's by default.",
    )
    inputs: Names = Field(
        (),
        description="For a frozen TensorFlow graph, the tensors that are its inputs. The default is its placeholders.",
    )
    outputs: Names = Field((), description="The tensors to keep as outputs, in this order.")
    cut: Names = Field(
        (), description="Tensors at which to cut the model. The operators after them run on the board's CPU."
    )
    head: Annotated[Literal["model", "auto", "host"], AnyCase] | None = Field(
        None,
        description="Where a detector's boxes are decoded: in the compiled `model`, or on the `host`, which is the "
        "board's CPU. `auto` picks the better place, and is the default with a built-in decoder.",
    )
    spectrogram: Annotated[Literal["host", "model"], AnyCase] = Field(
        "host",
        description="Where [a spectrogram at the start of the model](models.md#a-spectrogram-inside-the-graph) is "
        "computed: on the `host`, which is the board's CPU, or in float in the compiled `model`.",
    )
    fallback: bool = Field(
        False,
        description="If true, a variant that fails its gate is [built in other "
        "ways](../explanation/fallback.md#fallback), and the first that passes is released.",
    )
    shapes: dict[str, tuple[Count, ...]] = Field(
        default_factory=dict,
        description="The whole shape of each input, by name, for a model with dynamic dimensions other than an "
        "image's size.",
    )
    input: InputSettings = Field(default_factory=InputSettings)
    feed: dict[Text, FeedTable] = Field(
        default_factory=dict,
        description="A table for each input, by name, that says [how the input is fed](inputs.md).",
    )
    decode: Decode = Field(default_factory=Decode)
    quantize: Quantize = Field(default_factory=Quantize)
    gate: Gate = Field(default_factory=Gate)


class TargetOptions(Section):
    # The keys that a bundle leaves out, since they concern only one machine or one variant.
    UNRECORDED: ClassVar[frozenset[str]] = frozenset({"optional"})
    HARDWARE: ClassVar[frozenset[str]] = frozenset()  # the keys that list chips, which a pipeline's stages share
    optional: bool = Field(
        False,
        description="If true, the target is skipped on a machine that cannot run its compiler. If false, the build "
        "fails there.",
    )

    @property
    def calibrates(self) -> bool:
        """Whether its variants may read the calibration samples."""
        return True
