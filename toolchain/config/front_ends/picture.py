"""How pictures are prepared: [models.X.input], or the same keys under [models.X.feed.INPUT]."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from toolchain.config.front_ends.base import FromSamples
from toolchain.config.presets import PRESETS
from toolchain.config.section import Number, Positive, Section, Side
from toolchain.config.values import AnyCase, OneOrMany, one_of
from toolchain.records.feed import FeedSettings
from toolchain.records.source import Preprocessing


class Size(Section):
    width: Side
    height: Side


def _square(value: object) -> object:
    return {"width": value, "height": value} if isinstance(value, int) else value


class InputSettings(Section):
    preset: Annotated[str, AnyCase, one_of("preset", PRESETS)] | None = Field(
        None, description=f"A known recipe that fills in the other keys: {', '.join(f'`{name}`' for name in PRESETS)}."
    )
    size: Annotated[Size, BeforeValidator(_square, json_schema_input_type=Size | Side)] | None = Field(
        None,
        description="The input's size, if the model's is dynamic: `{ width = 640, height = 384 }`, or `640` for a "
        "square.",
    )
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = Field(
        None,
        description="The order of the input's axes. Needed only if neither the graph nor the input's shape shows it.",
    )
    color: Annotated[Literal["rgb", "bgr", "gray"], AnyCase] | None = Field(
        None,
        description="The colour order that the model takes. The default is `rgb`, or `gray` for a model with one "
        "channel.",
    )
    resize: Annotated[Literal["stretch", "crop", "letterbox", "line", "tile"], AnyCase] | None = Field(
        None,
        description="How a picture is [fitted to the input](models.md#preprocessing). The default is `stretch`, or "
        "`tile` for a model whose output is a picture like its input.",
    )
    crop_fraction: Annotated[float, Field(ge=0.1, le=1)] | None = Field(
        None, description="For `crop`, the share of the picture's shorter side that is kept. The default is 0.875."
    )
    interpolation: Annotated[Literal["bilinear", "bicubic", "nearest", "lanczos"], AnyCase] | None = Field(
        None, description="The filter for resizing. The default is `bilinear`."
    )
    antialias: bool | None = Field(
        None,
        description="If true, pictures are resized as by Pillow. If false, as by OpenCV. The default is true for "
        "`crop`, and otherwise false.",
    )
    anchor: Annotated[Literal["center", "top-left"], AnyCase] | None = Field(
        None,
        description="Where `letterbox` puts the picture. The default is `center`, unless the decoder's makers use "
        "`top-left`.",
    )
    pad: Annotated[int, Field(ge=0, le=255)] | None = Field(
        None, description="The gray level with which `letterbox` and `line` pad. The default is 114."
    )
    overlap: Annotated[int, Field(ge=0)] | None = Field(
        None,
        description="How many pixels neighbouring tiles or windows share. For `tile`, the default is 32. For the "
        "windows of a long line of text, it is twice the input's height, and 0 squeezes the line into one window.",
    )
    scale: Positive | None = Field(
        None,
        description="The model is given `(pixel * scale - mean) / std`, where pixels are from 0 to 255. These keys "
        "must come from you, a preset or the source.",
    )
    mean: Annotated[tuple[Number, ...], OneOrMany] | None = Field(
        None,
        description="The value to subtract: one number, or one for each channel in the order of `color`. The default "
        "is 0.",
    )
    std: Annotated[tuple[Positive, ...], OneOrMany] | None = Field(
        None, description="The value to divide by: one number, or one for each channel. The default is 1."
    )

    @property
    def preprocessing(self) -> Preprocessing:
        own = Preprocessing.from_json(self.model_dump(exclude={"preset", "size", "layout", "column"}))
        return PRESETS[self.preset] | own if self.preset else own


class PictureTable(InputSettings, FromSamples):
    FEEDS: ClassVar[str] = "a picture"
    MARKS: ClassVar[frozenset[str]] = frozenset(InputSettings.model_fields)

    def settings(self) -> FeedSettings:
        return FeedSettings(front_end="picture", column=self.column, picture=self.preprocessing)
