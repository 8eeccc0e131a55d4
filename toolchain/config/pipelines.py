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
        None, description="The stage whose objects this one looks at. Unless set, the last before it that finds any."
    )
    crop: Annotated[CropName, AnyCase] | None = Field(
        None, description="How an object is cut out. Unless set, the two models decide."
    )
    min_score: Share | None = Field(
        None, description="The least score of an object. 0.25 unless set, or the decoder's if higher."
    )
    classes: Annotated[tuple[Index | Text, ...], Field(min_length=1), OneOrMany] | None = Field(
        None, description="Only objects of these classes are cut out, by name or number."
    )
    min_size: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Only objects whose box is at least so many pixels wide and high are cut out."
    )
    max_crops: Count | None = Field(None, description="Only so many objects of a picture are cut out, the best first.")
    margin: Annotated[Number, Field(ge=-0.4, le=2)] | None = Field(
        None, description="Added on each side, as a share of the crop's size. For `outline`, of its shorter side."
    )
    shift: Pair | None = Field(
        None, description="For `box` and `rotated`: moves the crop right and down, in shares of the box's size."
    )
    keep_aspect: bool | None = Field(
        None, description="For `box` and `rotated`: widens the crop to the shape of the model's input."
    )
    keypoints: Annotated[tuple[Index, ...], Field(min_length=1)] | None = Field(
        None, description="Which to use, from 0: two for `rotated`, four for `outline`, or those of the `template`."
    )
    angle: Number | None = Field(
        None, description="For `rotated`: where the line between its keypoints points in the crop. 0 is right, 90 up."
    )
    template: Annotated[tuple[Pair, ...], Field(min_length=1)] | None = Field(
        None, description="For `aligned`: where each keypoint belongs, as shares of the input's width and height."
    )
    border: Annotated[Literal["black", "edge"], AnyCase] | None = Field(
        None, description="What fills a crop beyond the picture."
    )


class PipelineGate(Section):
    max_drop: Share | None = Field(
        None, description="The most that the metric may fall below the float pipeline's. 0.02 with labels, else 0.1."
    )
    min_agreement: Share | None = Field(
        None, description="Replaces the limit of every check against the float pipeline. 0 turns them off."
    )
    require_decisive: bool = Field(
        False, description="Fails the gate if `max_drop` lies anywhere within the drop's interval."
    )
    allow_undecided: bool = Field(
        False, description="Releases a pipeline whose gate is undecided for want of pictures, marked as such."
    )
    allow_weak_reference: bool = Field(
        False, description="Gives a verdict although the float pipeline is in doubt, and says so."
    )


class PipelineSettings(Section):
    stages: tuple[Name, ...] = Field(description="The names of its models, in order. The first sees the whole picture.")
    own_cropping: bool = Field(
        False, description="Allows a chip that runs no Python. Your program must then cut the crops, as the card says."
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
