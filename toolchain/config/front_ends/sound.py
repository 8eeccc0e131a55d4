"""The table of an input that is fed sound."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from toolchain.config.front_ends.base import FromSamples
from toolchain.config.section import Count, NotNegative, Number, Positive, Section, Share
from toolchain.config.sound_presets import SOUND_PRESETS
from toolchain.config.values import AnyCase, OneOrMany, one_of
from toolchain.records.feed import FeedSettings
from toolchain.records.sound import (
    CosineTransform,
    Logarithm,
    MelScale,
    MelTriangles,
    Normalisation,
    Padding,
    SoundSettings,
    SpectrogramLayout,
    Taper,
)

Rate = Annotated[Count, Field(ge=100, le=768_000)]
FrameLength = Annotated[Count, Field(ge=2, le=65_536)]


class SpectrogramTable(Section):
    """Changes to a preset's spectrogram. Lengths are in samples."""

    padding: Annotated[Padding, AnyCase] | None = Field(
        None, description="How a window is padded at both ends, so that each frame is centred on its step."
    )
    frame: FrameLength | None = Field(None, description="The length of a frame in samples, like `win_length`.")
    step: Count | None = Field(
        None, description="The samples from the start of one frame to the next, like `hop_length`."
    )
    remove_dc: bool | None = Field(None, description="If true, each frame's mean is subtracted from it.")
    preemphasis: Share | None = Field(
        None,
        description="The pre-emphasis coefficient: the share of the previous sample that is subtracted from each "
        "sample.",
    )
    taper: Annotated[Taper, AnyCase] | None = Field(
        None, description="The window function that is applied to each frame."
    )
    fft: FrameLength | None = Field(None, description="The length of the Fourier transform, like `n_fft`.")
    power: Literal[1, 2] | None = Field(None, description="`1` for magnitudes, or `2` for their squares.")
    mel_scale: Annotated[MelScale, AnyCase] | None = Field(
        None, description="The formula of the mel scale. `none` keeps the Fourier transform's own bins."
    )
    mels: Count | None = Field(None, description="The number of mel filters.")
    low: NotNegative | None = Field(None, description="The frequency at which the first mel filter starts, in hertz.")
    high: Positive | None = Field(None, description="The frequency at which the last mel filter ends, in hertz.")
    mel_triangles: Annotated[MelTriangles, AnyCase] | None = Field(
        None, description="The scale on which the sides of each triangular filter are straight."
    )
    mel_norm: bool | None = Field(
        None, description='If true, all mel filters have the same area, like `norm="slaney"`.'
    )
    offset: NotNegative | None = Field(None, description="A value to add before the logarithm.")
    floor: NotNegative | None = Field(None, description="The smallest value that the logarithm is given.")
    log: Annotated[Logarithm, AnyCase] | None = Field(None, description="The kind of logarithm.")
    peak_is_zero: bool | None = Field(
        None, description="If true, the window's peak is subtracted after the logarithm, like `ref=np.max`."
    )
    dynamic_range: NotNegative | None = Field(
        None,
        description="Values further than this below the peak are raised to that level, like `top_db`. 0 turns this "
        "off.",
    )
    coefficients: Annotated[int, Field(ge=0, strict=True)] | None = Field(
        None, description="The number of MFCCs to keep from a cosine transform. 0 leaves the transform out."
    )
    dct: Annotated[CosineTransform, AnyCase] | None = Field(
        None, description="The scaling of the cosine transform. TensorFlow's is `htk`."
    )
    mean: Annotated[tuple[Number, ...], OneOrMany] | None = Field(
        None, description="A value to subtract at the end: one number, or one for each band."
    )
    std: Annotated[tuple[Positive, ...], OneOrMany] | None = Field(
        None, description="A value to divide by after subtracting `mean`: one number, or one for each band."
    )
    layout: Annotated[SpectrogramLayout, AnyCase] | None = Field(
        None, description="The order of the input's axes. Needed only if its shape does not show it."
    )

    @model_validator(mode="after")
    def _states_its_step(self) -> Self:
        if (self.frame or self.fft) and not self.step:
            raise ValueError("with `frame` or `fft`, set `step` too, since libraries differ in how it follows them")
        return self


class SoundTable(FromSamples):
    FEEDS: ClassVar[str] = "sound"
    MARKS: ClassVar[frozenset[str]] = frozenset({"rate", "window", "hop", "spectrogram"})

    rate: Rate | None = Field(
        None, description="The sample rate that the model takes, in hertz. The default is the preset's."
    )
    window: Count | None = Field(
        None,
        description="The number of audio samples in one run of the model. The default is as many as fill the input.",
    )
    hop: Count | None = Field(
        None,
        description="The audio samples from the start of one window to the next. By default, a window starts where "
        "the last ended.",
    )
    normalize: Annotated[Normalisation, AnyCase] | None = Field(
        None,
        description="`peak` scales each window to a peak of 1. `standard` gives it a mean of 0 and a standard "
        "deviation of 1.",
    )
    scale: Positive | None = Field(
        None,
        description="The value of an audio sample at full scale. Set 32768 for a model that takes 16-bit units. "
        "The default is the preset's. Without one it is 1, or 32768 for an input of 16-bit or wider integers.",
    )
    preset: Annotated[str, AnyCase, one_of("preset of sound", SOUND_PRESETS)] | None = Field(
        None,
        description="For an input that takes a spectrogram, the recipe that makes it: "
        f"{', '.join(f'`{name}`' for name in SOUND_PRESETS)}.",
    )
    spectrogram: SpectrogramTable | None = Field(None, description="A table of changes to the preset's spectrogram.")

    @classmethod
    def is_meant_by(cls, table: Mapping[str, object]) -> bool:
        preset = table.get("preset")
        names_own_preset = isinstance(preset, str) and preset.strip().lower() in SOUND_PRESETS
        return names_own_preset or super().is_meant_by(table)

    @model_validator(mode="after")
    def _says_enough(self) -> Self:
        if self.spectrogram and not self.preset:
            raise ValueError(f"`spectrogram` changes a `preset`, so name the nearest of {', '.join(SOUND_PRESETS)}")
        if not self.rate and not self.preset:
            raise ValueError("`rate` is missing: the samples in a second that the model takes, such as 16000")
        return self

    @property
    def waveform_length(self) -> int | None:
        """The input's own length, if `window` gives it. It does not for an input that takes a spectrogram."""
        return None if self.preset else self.window

    def settings(self) -> FeedSettings:
        sound = SoundSettings(
            preset=self.preset,
            rate=self.rate,
            window=self.window,
            hop=self.hop,
            normalize=self.normalize,
            scale=self.scale,
            spectrogram=self.spectrogram.model_dump(mode="json", exclude_none=True) if self.spectrogram else {},
        )
        return FeedSettings(front_end="sound", column=self.column, sound=sound)
