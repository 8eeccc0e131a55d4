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
        None, description="What is added at both ends of a window, so that each frame is centred on its step."
    )
    frame: FrameLength | None = Field(None, description="The length of a frame, as `win_length`.")
    step: Count | None = Field(None, description="From one frame to the next, as `hop_length`.")
    remove_dc: bool | None = Field(None, description="Takes each frame's mean off it.")
    preemphasis: Share | None = Field(None, description="The share of the sample before that is taken off each.")
    taper: Annotated[Taper, AnyCase] | None = Field(None, description="The window function of a frame.")
    fft: FrameLength | None = Field(None, description="The length of the Fourier transform, as `n_fft`.")
    power: Literal[1, 2] | None = Field(None, description="1 for magnitudes, 2 for their squares.")
    mel_scale: Annotated[MelScale, AnyCase] | None = Field(None, description="`none` keeps the transform's own bins.")
    mels: Count | None = Field(None, description="The number of mel filters.")
    low: NotNegative | None = Field(None, description="Where the first filter starts, in hertz.")
    high: Positive | None = Field(None, description="Where the last one ends.")
    mel_triangles: Annotated[MelTriangles, AnyCase] | None = Field(
        None, description="The scale on which a filter's sides are straight."
    )
    mel_norm: bool | None = Field(None, description='Gives all filters the same area, as `norm="slaney"`.')
    offset: NotNegative | None = Field(None, description="Is added before the logarithm.")
    floor: NotNegative | None = Field(None, description="The least value before the logarithm.")
    log: Annotated[Logarithm, AnyCase] | None = Field(None, description="The logarithm.")
    peak_is_zero: bool | None = Field(None, description="Then takes the window's peak off, as `ref=np.max`.")
    dynamic_range: NotNegative | None = Field(
        None, description="Then raises what lies further below the peak, as `top_db`. 0 raises nothing."
    )
    coefficients: Annotated[int, Field(ge=0, strict=True)] | None = Field(
        None, description="Keeps so many of a cosine transform, which makes MFCC. 0 for no transform."
    )
    dct: Annotated[CosineTransform, AnyCase] | None = Field(
        None, description="That transform's scale. TensorFlow's is `htk`."
    )
    mean: Annotated[tuple[Number, ...], OneOrMany] | None = Field(
        None, description="Is taken off last. One number, or one for each band."
    )
    std: Annotated[tuple[Positive, ...], OneOrMany] | None = Field(None, description="The result is divided by it.")
    layout: Annotated[SpectrogramLayout, AnyCase] | None = Field(
        None, description="The order of the input's axes, where its shape does not tell."
    )

    @model_validator(mode="after")
    def _states_its_step(self) -> Self:
        if (self.frame or self.fft) and not self.step:
            raise ValueError("with `frame` or `fft`, set `step` too, since libraries differ in how it follows them")
        return self


class SoundTable(FromSamples):
    FEEDS: ClassVar[str] = "sound"
    MARKS: ClassVar[frozenset[str]] = frozenset({"rate", "window", "hop", "spectrogram"})

    rate: Rate | None = Field(None, description="The samples in a second that the model takes, or else the preset's.")
    window: Count | None = Field(
        None, description="The samples that one run of the model takes. Unless set, as many as fill the input."
    )
    hop: Count | None = Field(
        None, description="The samples from one window's start to the next. Unless set, it starts where the last ended."
    )
    normalize: Annotated[Normalisation, AnyCase] | None = Field(
        None, description="Gives each window a peak of 1, or a mean of 0 and a deviation of 1."
    )
    scale: Positive | None = Field(
        None, description="The value of a sample at full scale: 1, or 32768 for a model that takes 16-bit units."
    )
    preset: Annotated[str, AnyCase, one_of("preset of sound", SOUND_PRESETS)] | None = Field(
        None, description=f"For an input that takes a spectrogram: {', '.join(SOUND_PRESETS)}."
    )
    spectrogram: SpectrogramTable | None = Field(None, description="Changes to the preset's spectrogram.")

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
