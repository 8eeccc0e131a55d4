"""The [pipelines.NAME] tables of models.toml."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from toolchain.config.section import Count, Number, Section, Share
from toolchain.config.values import AnyCase, Name, OneOrMany, Text


def _two_numbers(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) != 2:
        raise ValueError("should be two numbers, [x, y]")
    return values


CropName = Literal["box", "outline", "rotated", "aligned", "arcface", "hand", "face-mesh", "body"]
Index = Annotated[StrictInt, Field(ge=0)]
Pair = Annotated[tuple[Annotated[Number, Field(ge=-2, le=2)], ...], AfterValidator(_two_numbers)]
# The keys that an object's answer has already, beside which a stage's answers stand under its name.
ANSWER_KEYS = ("label", "class_id", "score", "box", "corners", "keypoints", "mask")


class JoinSettings(Section):
    parent: Text | None = Field(
        None,
        description="The earlier stage whose objects this stage looks at. The default is the nearest earlier stage "
        "that finds objects.",
    )
    crop: Annotated[CropName, AnyCase] | None = Field(
        None, description="How an object is cut out. The default depends on what the two models are."
    )
    min_score: Share | None = Field(
        None,
        description="The lowest score at which an object is kept. The default is 0.25, or the decoder's if that is "
        "higher.",
    )
    classes: Annotated[tuple[Index | Text, ...], Field(min_length=1), OneOrMany] | None = Field(
        None, description="Only objects of these classes, by name or number, are cut out."
    )
    min_size: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Only objects whose box is at least this many pixels wide and high are cut out."
    )
    max_crops: Count | None = Field(
        None, description="At most this many objects are cut out of one picture, starting with the best."
    )
    margin: Annotated[Number, Field(ge=-0.4, le=2)] | None = Field(
        None,
        description="The margin to add on each side, as a share of the crop's size. For `outline`, it is a share of "
        "the shorter side.",
    )
    shift: Pair | None = Field(
        None,
        description="For `box` and `rotated`, how far to move the crop right and down, as shares of the box's size.",
    )
    keep_aspect: bool | None = Field(
        None, description="For `box` and `rotated`, whether to widen the crop to the aspect ratio of the model's input."
    )
    keypoints: Annotated[tuple[Index, ...], Field(min_length=1)] | None = Field(
        None,
        description="The keypoints that place the crop, counted from 0: two for `rotated`, four for `outline`, or one "
        "for each point of the `template`.",
    )
    angle: Number | None = Field(
        None,
        description="For `rotated`, the direction in degrees that the line between the two keypoints has in the crop. "
        "0 is right, and 90 is up.",
    )
    template: Annotated[tuple[Pair, ...], Field(min_length=1)] | None = Field(
        None,
        description="For `aligned`, where each keypoint belongs in the crop, as shares of the input's width and "
        "height.",
    )
    border: Annotated[Literal["black", "edge"], AnyCase] | None = Field(
        None,
        description="What fills the part of a crop that lies outside the picture: `black`, or the pixels of the "
        "picture's `edge`.",
    )


class PipelineGate(Section):
    max_drop: Share | None = Field(
        None,
        description="How far the metric may fall below the float pipeline's. The default is 0.02 with labels, and 0.1 "
        "without.",
    )
    min_agreement: Share | None = Field(
        None,
        description="One limit for all the checks against the float pipeline, in place of their own. 0 turns them off.",
    )
    require_decisive: bool = Field(
        False,
        description="If true, the pipeline fails unless the whole confidence interval of its drop is within "
        "`max_drop`.",
    )
    allow_undecided: bool = Field(
        False, description="If true, the pipeline may be released on too few pictures, and is marked as undecided."
    )
    allow_weak_reference: bool = Field(
        False,
        description="If true, the pipeline may be released although its float models seem to be fed or read wrongly. "
        "The reports say so.",
    )


class PipelineSettings(Section):
    stages: tuple[Name, ...] = Field(
        description="The names of the pipeline's models, in order. The first sees the whole picture."
    )
    own_cropping: bool = Field(
        False,
        description="If true, the pipeline may be built for a chip that runs no Python. Your program must then run "
        "the stages and cut the crops, as the model card describes.",
    )
    join: dict[str, JoinSettings] = Field(default_factory=dict)
    gate: PipelineGate = Field(default_factory=PipelineGate)

    def join_of(self, stage: str) -> JoinSettings:
        return self.join.get(stage, JoinSettings())

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if len(self.stages) < 2:
            raise ValueError("`stages` needs two models or more")
        if len(set(self.stages)) < len(self.stages):
            raise ValueError("`stages` names a model twice")
        later = self.stages[1:]
        for stage in later:
            if stage in ANSWER_KEYS:
                raise ValueError(f"an answer has a key {stage!r} already, so rename the model {stage}")
        for stage in self.join:
            if stage not in later:
                raise ValueError(f"`join.{stage}` names no later stage. Those are {', '.join(later)}")
        return self
