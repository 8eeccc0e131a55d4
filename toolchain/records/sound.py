"""How sound reaches an input. Lengths are in samples, at the model's rate."""

from dataclasses import field
from typing import Literal

from toolchain.records.codec import Json, Record

Normalisation = Literal["peak", "standard"]
Taper = Literal["hann", "hann_symmetric", "hamming", "hamming_symmetric", "povey", "rectangular"]
Padding = Literal["none", "zeros", "reflect"]
MelScale = Literal["htk", "slaney", "none"]
MelTriangles = Literal["hertz", "mel"]
Logarithm = Literal["ln", "log10", "decibels", "none"]
CosineTransform = Literal["orthonormal", "htk"]
SpectrogramLayout = Literal["frames_first", "bands_first"]


class Spectrogram(Record, kw_only=True):
    """How a window of sound becomes a spectrogram. The fields stand in the order in which they are applied."""

    padding: Padding = "none"  # at both ends of the window, so that each frame is centred on its step
    frame: int
    step: int
    frames: int = 0  # that the input takes. A preset leaves it to the input's shape
    remove_dc: bool = False
    preemphasis: float = 0.0
    taper: Taper = "hann"
    fft: int
    power: int = 2  # 1 for magnitudes

    mel_scale: MelScale = "htk"
    mels: int = 0  # a preset may leave it to the input's shape
    low: float = 0.0  # hertz
    high: float | None = None  # None for half the rate
    mel_triangles: MelTriangles = "hertz"  # the scale on which a filter's sides are straight
    mel_norm: bool = False  # all filters have the same area

    offset: float = 0.0
    floor: float = 0.0
    log: Logarithm = "ln"
    peak_is_zero: bool = False
    dynamic_range: float = 0.0  # values further below the window's peak are raised. 0 raises none

    coefficients: int = 0  # of the cosine transform, which makes MFCC. 0 for none
    dct: CosineTransform = "orthonormal"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    layout: SpectrogramLayout = "frames_first"

    # TensorFlow Lite Micro's front end replaces all these steps. It reads only the lengths, the mels and the layout.
    tflite_micro: bool = False

    @property
    def bands(self) -> int:
        """The number of values that a frame gives, or 0 if that is left to the input's shape."""
        if self.coefficients:
            return self.coefficients
        return self.fft // 2 + 1 if self.mel_scale == "none" else self.mels


class Sound(Record, kw_only=True):
    """How a recording is cut into the windows that an input takes."""

    rate: int
    window: int
    hop: int
    channels: int = 1
    pads_last: bool = False  # what is left after the last whole window is padded to one more
    normalize: Normalisation | None = None  # each window by itself
    scale: float = 1.0  # the value of a sample at full scale
    integers: bool = False  # the samples are rounded
    spectrogram: Spectrogram | None = None


class SoundSettings(Record, kw_only=True):
    """What models.toml or a source says of an input that takes sound. Its shape and the preset tell the rest."""

    preset: str | None = None
    rate: int | None = None
    window: int | None = None
    hop: int | None = None
    normalize: Normalisation | None = None
    scale: float | None = None
    spectrogram: Json = field(default_factory=dict)  # fields of a Spectrogram, in place of the preset's
