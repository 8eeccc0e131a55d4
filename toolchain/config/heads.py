"""The table `[models.X.decode.head]`, in which a user describes a detector's head."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from toolchain.config.section import Count, Number, Positive, Section, Share
from toolchain.records import heads


def _spelt_as_ours(value: object) -> object:
    return value.strip().lower().replace("center", "centre") if isinstance(value, str) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _parts(value: object) -> object:
    """Takes an output's parts as one string too."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


Word = BeforeValidator(_spelt_as_ours)
Part = Annotated[heads.Part, Word]
Output = Annotated[tuple[Part, ...], BeforeValidator(_parts), Field(min_length=1)]
Stride = Annotated[Count, Field(le=1024)]


class HeadTable(Section):
    outputs: Annotated[tuple[Output, ...], BeforeValidator(_listed)] | None = Field(
        None,
        min_length=1,
        max_length=6,
        description="The parts in each output, in the order of its columns. An entry stands for one output, or for one "
        "at each stride.",
    )
    names: dict[Part, str] | None = Field(
        None, description="By part, a pattern such as `cls_*` for its outputs' names, where widths do not tell."
    )
    joined: bool | None = Field(
        None, description="Whether one output holds the boxes of all strides. Unless set, either will do."
    )
    strides: Annotated[tuple[Stride, ...], BeforeValidator(_listed)] | None = Field(
        None,
        max_length=8,
        description="Of the grids, in the outputs' order. Empty for a plain list. Unless set, the usual run that fits.",
    )
    anchors: tuple[tuple[Positive, ...], ...] | None = Field(
        None, min_length=1, description="Widths and heights in pixels, at each stride."
    )
    anchors_per_cell: Annotated[tuple[Count, ...], BeforeValidator(_listed)] | None = Field(
        None, min_length=1, description="Where anchors have no sizes: one number, or one for each stride."
    )
    order: Annotated[heads.Order, Word] | None = Field(
        None, description="Whether a table lists a grid `cell` by cell, or `anchor` by anchor. `cell` unless set."
    )
    cell_offset: Share | None = Field(
        None, description="Where in its cell a candidate stands: 0 at the corner, and 0.5 unless set."
    )
    fit_to_input: bool | None = Field(
        None, description="Each grid is stretched to cover just the input, and no anchor is larger than that."
    )
    box: Annotated[heads.Box, Word] | None = Field(None, description="How four values give a box.")
    origin: Annotated[heads.Origin, Word] | None = Field(
        None, description="From where `centre` or `corners` are measured. `image` unless set."
    )
    unit: Annotated[heads.Unit, Word] | None = Field(
        None,
        description="Of a box's values. Unless set, from a cell it is the anchor or else the stride, and from the "
        "image the float model's values tell.",
    )
    bins: Annotated[Count, Field(le=256)] | None = Field(
        None, description="For `distances`: the columns of each side. Unless set, the output's width tells."
    )
    variances: tuple[Positive, ...] | None = Field(
        None,
        min_length=2,
        max_length=2,
        description="For `offsets`: the factors of the centre and of the log size. 1 unless set.",
    )
    y_first: bool | None = Field(None, description="Boxes and keypoints give y before x.")
    activation: Annotated[heads.Activation, Word] | None = Field(
        None, description="What makes scores of the classes' logits. `sigmoid` unless set."
    )
    logits: bool | None = Field(
        None, description="Whether the model gives logits. Unless set, the float model's values tell."
    )
    background: Annotated[heads.Background, Word] | None = Field(
        None, description="Which column of the classes is for no object. `none` unless set."
    )
    root: bool | None = Field(None, description="The score is the square root of class times objectness.")
    suppression: Annotated[heads.Suppression, Word] | None = Field(
        None, description="What becomes of boxes that overlap. `greedy` unless set."
    )
    keypoint_values: Annotated[Count, Field(ge=2, le=3)] | None = Field(
        None, description="2, or 3 with a confidence. Unless set, 3 if the columns allow it."
    )
    keypoint_origin: Annotated[heads.Origin, Word] | None = Field(None, description="Unless set, that of the box.")
    keypoint_unit: Annotated[heads.Unit, Word] | None = Field(None, description="Unless set, as for the box.")
    keypoint_scale: Positive | None = Field(None, description="A factor of each keypoint's values. 1 unless set.")
    keypoint_offset: Number | None = Field(None, description="As `cell_offset`, where it differs for keypoints.")
    angle: Annotated[heads.Angle, Word] | None = Field(
        None, description="How an angle is given. `radians` unless set. `ultralytics` is (sigmoid - 1/4) times pi."
    )
