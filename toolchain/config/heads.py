"""The table `[models.X.decode.head]`, in which a user describes a detector's head."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from toolchain.config.section import Count, Number, Positive, Section, Share
from toolchain.config.values import OneOrMany
from toolchain.records import heads


def _spelt_as_ours(value: object) -> object:
    return value.strip().lower().replace("center", "centre") if isinstance(value, str) else value


def _parts(value: object) -> object:
    """Splits an output's parts, if they are written as one string."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


Word = BeforeValidator(_spelt_as_ours)
Part = Annotated[heads.Part, Word]
Output = Annotated[tuple[Part, ...], BeforeValidator(_parts), Field(min_length=1)]
Stride = Annotated[Count, Field(le=1024)]


class HeadTable(Section):
    outputs: Annotated[tuple[Output, ...], OneOrMany] | None = Field(
        None,
        min_length=1,
        max_length=6,
        description="An entry for each output, which lists its [parts](heads.md#outputs) in the order of its columns. "
        "An entry may also stand for one such output at each stride.",
    )
    names: dict[Part, str] | None = Field(
        None,
        description="For each part, a pattern such as `cls_*` that its outputs' names match. Needed only if their "
        "widths do not tell the outputs apart.",
    )
    joined: bool | None = Field(
        None, description="Whether one output holds the boxes of all strides. By default, both forms are accepted."
    )
    strides: Annotated[tuple[Stride, ...], OneOrMany] | None = Field(
        None,
        max_length=8,
        description="The strides of the grids, in the outputs' order, or `[]` for boxes that lie on no grid. The "
        "default is the usual series that fits the shapes.",
    )
    anchors: tuple[tuple[Positive, ...], ...] | None = Field(
        None, min_length=1, description="The anchors' widths and heights in pixels, in a list for each stride."
    )
    anchors_per_cell: Annotated[tuple[Count, ...], OneOrMany] | None = Field(
        None,
        min_length=1,
        description="The number of candidates in each cell, for a head without `anchors`. Give one number, or one for "
        "each stride.",
    )
    order: Annotated[heads.Order, Word] | None = Field(
        None,
        description="Whether a table lists its candidates `cell` by cell, which is the default, or `anchor` by anchor.",
    )
    cell_offset: Share | None = Field(
        None,
        description="Where a candidate stands in its cell: 0 is the top left corner, and the default of 0.5 is the "
        "centre.",
    )
    fit_to_input: bool | None = Field(
        None,
        description="If true, each grid is stretched to cover exactly the input, and no anchor is larger than the "
        "input.",
    )
    box: Annotated[heads.Box, Word] | None = Field(
        None, description="The [formula](heads.md#boxes) that turns four values into a box."
    )
    origin: Annotated[heads.Origin, Word] | None = Field(
        None,
        description="Whether a `centre` or `corners` box is measured from the corner of the `image`, which is the "
        "default, or from its `cell`.",
    )
    unit: Annotated[heads.Unit, Word] | None = Field(
        None,
        description="The unit of a box's values. For a box that is measured from its cell, the default is the anchor, "
        "or the stride if there is none. Otherwise it is found from the float model's outputs.",
    )
    bins: Annotated[Count, Field(le=256)] | None = Field(
        None,
        description="For a `distances` box, the number of bins for each side. By default it follows from the output's "
        "width.",
    )
    variances: tuple[Positive, ...] | None = Field(
        None,
        min_length=2,
        max_length=2,
        description="For an `offsets` box, the two factors by which the centre and the log size are multiplied. Both "
        "are 1 by default.",
    )
    y_first: bool | None = Field(None, description="If true, boxes and keypoints give y before x.")
    activation: Annotated[heads.Activation, Word] | None = Field(
        None, description="The function that turns the classes' logits into scores. The default is `sigmoid`."
    )
    logits: bool | None = Field(
        None,
        description="Whether the model gives logits in place of scores. By default this is found from the float "
        "model's outputs.",
    )
    background: Annotated[heads.Background, Word] | None = Field(
        None, description="Which of the classes' columns stands for no object. The default is `none`."
    )
    root: bool | None = Field(
        None, description="If true, the score is the square root of the class's score times the objectness."
    )
    suppression: Annotated[heads.Suppression, Word] | None = Field(
        None,
        description="What happens to boxes that overlap. `greedy`, the default, keeps the best one, `averaged` merges "
        "them, and `none` keeps all.",
    )
    keypoint_values: Annotated[Count, Field(ge=2, le=3)] | None = Field(
        None,
        description="The values of each keypoint: 2, or 3 with a confidence. The default is 3 if the number of "
        "columns allows it.",
    )
    keypoint_origin: Annotated[heads.Origin, Word] | None = Field(
        None, description="Like `origin`, for keypoints. The default is the box's."
    )
    keypoint_unit: Annotated[heads.Unit, Word] | None = Field(
        None, description="Like `unit`, for keypoints. The default is the box's."
    )
    keypoint_scale: Positive | None = Field(
        None, description="A factor by which the keypoints' coordinates are multiplied. The default is 1."
    )
    keypoint_offset: Number | None = Field(
        None, description="Like `cell_offset`, for keypoints. The default is the box's."
    )
    angle: Annotated[heads.Angle, Word] | None = Field(
        None,
        description="How a rotated box's angle is given: in `radians`, which is the default, or `degrees`. With "
        "`ultralytics`, it is `(sigmoid(value) - 0.25) * pi`.",
    )
