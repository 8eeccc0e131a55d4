"""The spectrograms of well-known models and libraries. Workers read them too, so this imports no pydantic."""

from toolchain.records.codec import Record
from toolchain.records.sound import Spectrogram

FLOAT32_EPSILON = 2.0**-23


class SoundPreset(Record, kw_only=True):
    """A maker's way from sound to a spectrogram, with that maker's defaults."""

    rate: int
    spectrogram: Spectrogram
    scale: float = 1.0
    overlaps_by_half: bool = False
    pads_last: bool = False
    drops_last_frame: bool = False
    keeps_durations: bool = False  # at another rate, its frames last as long, and so have another length


def _audioset(*, offset: float) -> Spectrogram:
    return Spectrogram(
        frame=400,
        step=160,
        fft=512,
        power=1,
        mels=64,
        low=125.0,
        high=7500.0,
        mel_triangles="mel",
        offset=offset,
    )


SOUND_PRESETS = {
    "whisper": SoundPreset(
        rate=16_000,
        pads_last=True,
        drops_last_frame=True,
        spectrogram=Spectrogram(
            padding="reflect",
            frame=400,
            step=160,
            fft=400,
            mel_scale="slaney",
            mel_norm=True,
            floor=1e-10,
            log="log10",
            dynamic_range=8.0,
            mean=(-4.0,),
            std=(4.0,),
            layout="bands_first",
        ),
    ),
    "kaldi": SoundPreset(
        rate=16_000,
        scale=32_768.0,
        keeps_durations=True,
        spectrogram=Spectrogram(
            frame=400,
            step=160,
            remove_dc=True,
            preemphasis=0.97,
            taper="povey",
            fft=512,
            low=20.0,
            mel_triangles="mel",
            floor=FLOAT32_EPSILON,
        ),
    ),
    "librosa": SoundPreset(
        rate=22_050,
        spectrogram=Spectrogram(
            padding="zeros",
            frame=2048,
            step=512,
            fft=2048,
            mel_scale="slaney",
            mel_norm=True,
            floor=1e-10,
            log="decibels",
            dynamic_range=80.0,
            layout="bands_first",
        ),
    ),
    "torchaudio": SoundPreset(
        rate=16_000,
        spectrogram=Spectrogram(
            padding="reflect",
            frame=400,
            step=200,
            fft=400,
            floor=1e-10,
            log="decibels",
            layout="bands_first",
        ),
    ),
    "yamnet": SoundPreset(rate=16_000, overlaps_by_half=True, spectrogram=_audioset(offset=0.001)),
    "vggish": SoundPreset(rate=16_000, spectrogram=_audioset(offset=0.01)),
    "tensorflow_mfcc": SoundPreset(
        rate=16_000,
        keeps_durations=True,
        spectrogram=Spectrogram(
            frame=480,
            step=320,
            fft=512,
            power=1,
            mels=40,
            low=20.0,
            high=4000.0,
            mel_triangles="mel",
            offset=1e-6,
            coefficients=10,
            dct="htk",
        ),
    ),
    "tflite_micro": SoundPreset(
        rate=16_000,
        keeps_durations=True,
        spectrogram=Spectrogram(
            frame=480,
            step=160,
            fft=512,
            mels=40,
            low=125.0,
            high=7500.0,
            mel_triangles="mel",
            floor=1.0,
            tflite_micro=True,
        ),
    ),
}
