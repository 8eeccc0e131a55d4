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
        None, description=f"Fills in the other keys: {', '.join(f'`{name}`' for name in PRESETS)}."
    )
    size: Annotated[Size, BeforeValidator(_square, json_schema_input_type=Size | Side)] | None = Field(
        None, description="`{ width = 640, height = 384 }`, or `640` for a square, where the model leaves it open."
    )
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = Field(
        None, description="Only where neither the graph nor the input's shape tells."
    )
    color: Annotated[Literal["rgb", "bgr", "gray"], AnyCase] | None = Field(
        None, description="`rgb` unless the model has one channel."
    )
    resize: Annotated[Literal["stretch", "crop", "letterbox", "line", "tile"], AnyCase] | None = Field(
        None,
        description="`stretch` unless set, or `tile` for a model that gives a picture like its input. "
        "`line` fills the height, and pads the width.",
    )
    crop_fraction: Annotated[float, Field(ge=0.1, le=1)] | None = Field(
        None, description="The share of the shorter side that `crop` keeps. 0.875 unless set."
    )
    interpolation: Annotated[Literal["bilinear", "bicubic", "nearest", "lanczos"], AnyCase] | None = Field(
        None, description="`bilinear` unless set."
    )
    antialias: bool | None = Field(
        None, description="True resizes as Pillow does, false as OpenCV does. True for `crop` unless set."
    )
    anchor: Annotated[Literal["center", "top-left"], AnyCase] | None = Field(
        None,
        description="Where `letterbox` puts the image. Unless set, where the decoder's makers do, or `center`.",
    )
    pad: Annotated[int, Field(ge=0, le=255)] | None = Field(
        None, description="The gray that `letterbox` and `line` fill with. 114 unless set."
    )
    overlap: Annotated[int, Field(ge=0)] | None = Field(
        None,
        description="The pixels that the windows of a long line of text share. Twice the input's height unless set. "
        "With 0, the line is squeezed into one. Or those that tiles share: 32 unless set.",
    )
    scale: Positive | None = Field(
        None, description="The model receives `(pixel * scale - mean) / std`. A preset, you or the source must say how."
    )
    mean: Annotated[tuple[Number, ...], OneOrMany] | None = Field(
        None, description="One number, or one per channel in the order of `color`. 0 unless set."
    )
    std: Annotated[tuple[Positive, ...], OneOrMany] | None = Field(None, description="As `mean`. 1 unless set.")

    @property
    def preprocessing(self) -> Preprocessing:
        own = Preprocessing.from_json(self.model_dump(exclude={"preset", "size", "layout", "column"}))
        return PRESETS[self.preset] | own if self.preset else own


class PictureTable(InputSettings, FromSamples):
    FEEDS: ClassVar[str] = "a picture"
    MARKS: ClassVar[frozenset[str]] = frozenset(InputSettings.model_fields)

    def settings(self) -> FeedSettings:
        return FeedSettings(front_end="picture", column=self.column, picture=self.preprocessing)
