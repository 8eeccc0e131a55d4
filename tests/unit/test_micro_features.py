"""The preset `tflite_micro`, which is TensorFlow Lite Micro's audio front end."""

import numpy as np
import pytest

from toolchain.board.fixed_point_fft import real_fft
from toolchain.board.micro_features import FEATURE_SCALE
from toolchain.board.sound import SoundInput
from toolchain.data.workers.sound_settings import settled_sound
from toolchain.errors import BuildError
from toolchain.records.contract import Input
from toolchain.records.sound import SoundSettings

TIME = np.arange(8000)
# A rising sawtooth, which pauses and grows louder.
SOUND = ((TIME * TIME * 7 // 64 % 4001 - 2000) * (1 + TIME // 2000) * (TIME % 2500 > 900)).astype(np.int16)


def windows(frames, **settings):
    """Returns the library's own integers for each window of SOUND."""
    spec = Input(name="x", shape=[1, frames, 40], dtype="float32", channels_last=False)
    sound = settled_sound(spec, SoundSettings(preset="tflite_micro", **settings), "table")
    found = SoundInput(sound.to_json(), spec.shape).windows([SOUND])
    return np.rint(np.concatenate([each.values for each in found]) / FEATURE_SCALE).astype(int)


def test_the_features_are_those_of_the_c_library():
    """The expected values are what the library gave for this sound, through pymicro-features."""
    features = windows(3).reshape(-1, 40)
    assert features[12::12, ::5].tolist() == [
        [584, 479, 487, 0, 623, 433, 590, 515],
        [351, 458, 469, 432, 479, 248, 459, 494],
        [574, 492, 491, 306, 203, 203, 0, 548],
    ]
    assert features.shape == (48, 40)
    assert features.sum() == 536_322


def test_windows_that_overlap_hear_each_frame_once():
    features = windows(1)[:, 0]
    overlapping = windows(10, hop=320)
    assert len(overlapping) == 20
    for number, window in enumerate(overlapping):
        assert np.array_equal(window, features[2 * number : 2 * number + 10])


def test_the_fixed_point_transform_is_within_rounding_of_the_exact_one():
    frames = np.random.default_rng(0).integers(-32767, 32768, (20, 512)).astype(np.int16)
    difference = real_fft(frames) - np.fft.rfft(frames) / 512
    assert np.abs(difference[:, 1:-1]).max() < 4


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"hop": 500}, "Set a multiple of 160, up to 480"),
        ({"hop": 640}, "Set a multiple of 160, up to 480"),
        ({"normalize": "peak"}, "has no `normalize`"),
        ({"spectrogram": {"log": "log10"}}, "has no `log`"),
        ({"spectrogram": {"frame": 640, "step": 320}}, "257 to 512 samples"),
        ({"spectrogram": {"step": 100}}, "whole milliseconds"),
        ({"spectrogram": {"high": 8000.0}}, "must end below 8000 Hz"),
    ],
)
def test_what_the_library_cannot_do_is_refused(settings, complaint):
    with pytest.raises(BuildError, match=complaint):
        windows(3, **settings)
