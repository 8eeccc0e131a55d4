"""Compares each preset of sound with its maker's own code, on a recording of 16 kHz.

    python benchmarks/spectrograms.py SPEECH.wav whisper librosa ...

Each case imports its maker's library, so run it in a Python that has those, with this project on its path.
It prints the largest difference, beside the range of the values.
"""

import argparse
import wave
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from toolchain.board.sound import SoundInput
from toolchain.data.workers.sound_settings import settled_sound
from toolchain.records.contract import Input
from toolchain.records.sound import SoundSettings

RATE = 16_000


@dataclass(frozen=True, kw_only=True)
class Case:
    preset: str
    theirs: Callable[[np.ndarray], np.ndarray]  # from one window
    window: int
    changes: dict[str, object] = field(default_factory=dict)


def whisper(samples, bands=80):
    from transformers import WhisperFeatureExtractor

    return WhisperFeatureExtractor(feature_size=bands)(samples, sampling_rate=RATE).input_features[0]


def kaldi(samples):
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(RATE, (samples * 32_768).tolist())
    return np.array([fbank.get_frame(at) for at in range(fbank.num_frames_ready)])


def librosa_mel(samples, reference=1.0, **changes):
    import librosa

    return librosa.power_to_db(librosa.feature.melspectrogram(y=samples, sr=RATE, **changes), ref=reference)


def librosa_mfcc(samples):
    import librosa

    return librosa.feature.mfcc(y=samples, sr=RATE, n_mfcc=13)


def torchaudio_mel(samples):
    import torch
    from torchaudio import transforms

    return transforms.AmplitudeToDB()(transforms.MelSpectrogram(n_mels=64)(torch.from_numpy(samples))).numpy()


def torchaudio_kaldi(samples):
    import torch
    from torchaudio.compliance import kaldi

    return kaldi.fbank(torch.from_numpy(samples * 32_768)[None], num_mel_bins=128, window_type="hanning").numpy()


def log_mel_by_tensorflow(samples, *, frame, step, bands, low, high, offset):
    from tensorflow import signal

    magnitudes = np.abs(signal.stft(samples, frame_length=frame, frame_step=step))
    filters = signal.linear_to_mel_weight_matrix(bands, magnitudes.shape[1], RATE, low, high).numpy()
    return np.log(magnitudes @ filters + offset)


def yamnet(samples):
    """Makes the calls of YAMNet's features.py. Its TFLite file is no reference, since that rounds its DFT to int8."""
    return log_mel_by_tensorflow(samples, frame=400, step=160, bands=64, low=125, high=7500, offset=0.001)


def vggish(samples):
    from torchvggish import vggish_input

    return vggish_input.waveform_to_examples(samples, RATE, return_tensor=False)[0]


def tensorflow_mfcc(samples):
    from tensorflow import signal

    log_mel = log_mel_by_tensorflow(samples, frame=480, step=320, bands=40, low=20, high=4000, offset=1e-6)
    return signal.mfccs_from_log_mel_spectrograms(log_mel).numpy()[:, :10]


CASES = {
    "whisper": Case(preset="whisper", theirs=whisper, window=480_000),
    "whisper-128": Case(preset="whisper", theirs=lambda samples: whisper(samples, 128), window=480_000),
    "kaldi": Case(preset="kaldi", theirs=kaldi, window=RATE),
    "librosa": Case(preset="librosa", theirs=librosa_mel, window=RATE),
    "librosa-changed": Case(
        preset="librosa",
        theirs=lambda samples: librosa_mel(
            samples, np.max, n_fft=512, win_length=400, hop_length=160, n_mels=40, window="hamming", htk=True, fmin=60
        ),
        window=RATE,
        changes={
            "fft": 512,
            "frame": 400,
            "step": 160,
            "taper": "hamming",
            "mel_scale": "htk",
            "low": 60,
            "peak_is_zero": True,
        },
    ),
    "librosa-mfcc": Case(preset="librosa", theirs=librosa_mfcc, window=RATE, changes={"mels": 128, "coefficients": 13}),
    "torchaudio": Case(preset="torchaudio", theirs=torchaudio_mel, window=RATE),
    "torchaudio-kaldi": Case(preset="kaldi", theirs=torchaudio_kaldi, window=RATE, changes={"taper": "hann_symmetric"}),
    "yamnet": Case(preset="yamnet", theirs=yamnet, window=15_600),
    "vggish": Case(preset="vggish", theirs=vggish, window=15_600),
    "tensorflow_mfcc": Case(preset="tensorflow_mfcc", theirs=tensorflow_mfcc, window=RATE),
}


def ours(case: Case, samples: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    spec = Input(name="sound", shape=list(shape), dtype="float32", channels_last=False)
    settings = SoundSettings(preset=case.preset, rate=RATE, window=case.window, spectrogram=case.changes)
    sound = settled_sound(spec, settings, "the benchmark")
    return next(SoundInput(sound.to_json(), shape).windows([samples])).values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", help="a WAV file of a second or more: 16-bit mono, at 16 kHz")
    parser.add_argument("cases", nargs="+", choices=CASES)
    arguments = parser.parse_args()
    with wave.open(arguments.recording) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (RATE, 1, 2):
            parser.error("the recording is not 16-bit mono at 16 kHz")
        recording = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32_768)
    for name in arguments.cases:
        samples = recording[: CASES[name].window]
        theirs = CASES[name].theirs(samples)
        difference = np.abs(ours(CASES[name], samples, theirs.shape) - theirs).max()
        print(f"{name} {list(theirs.shape)}: off by at most {difference:.1e}, in a range of {np.ptp(theirs):.3g}")


if __name__ == "__main__":
    main()
