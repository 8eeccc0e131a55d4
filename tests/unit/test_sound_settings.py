"""How a table, a preset and an input's shape settle a front end of sound, and what the presets compute."""

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from toolchain.board.sound import SoundInput
from toolchain.config.feed import FeedTable
from toolchain.data.workers.sound_settings import settled_sound
from toolchain.errors import BuildError
from toolchain.records.contract import Input

TABLE = TypeAdapter(FeedTable)


def settled(shape, dtype="float32", **keys):
    spec = Input(name="x", shape=shape, dtype=dtype, channels_last=False)
    return settled_sound(spec, TABLE.validate_python(keys).settings().sound, "models.m.feed.x")


def spectrogram_of(samples, shape, **keys):
    return next(SoundInput(settled(shape, **keys).to_json(), shape).windows([samples])).values.squeeze()


@pytest.mark.parametrize(
    ("preset", "shape", "window", "hop", "bands"),
    [
        ("Whisper", [1, 80, 3000], 480_000, 480_000, 80),
        ("whisper", [1, 128, 2000], 320_000, 320_000, 128),
        ("kaldi", [1, 98, 80], 15_920, 15_680, 80),
        ("torchaudio", [1, 1, 64, 81], 16_000, 16_000, 64),
        ("yamnet", [96, 64], 15_600, 7680, 64),
        ("vggish", [1, 1, 96, 64], 15_600, 15_360, 64),
        ("tensorflow_mfcc", [1, 490], 15_840, 15_680, 10),
    ],
)
def test_the_shape_tells_a_preset_its_window(preset, shape, window, hop, bands):
    sound = settled(shape, preset=preset)
    assert (sound.window, sound.hop, sound.spectrogram.bands) == (window, hop, bands)


def test_a_waveform_needs_only_its_rate():
    sound = settled([1, 2, 800], "int16", rate=8000)
    assert (sound.window, sound.hop, sound.channels, sound.scale, sound.integers) == (800, 800, 2, 32_768, True)


def test_kaldis_frames_last_as_long_at_another_rate():
    spectrogram = settled([1, 98, 40], preset="kaldi", rate=8000).spectrogram
    assert (spectrogram.frame, spectrogram.step, spectrogram.fft) == (200, 80, 256)


def test_the_order_of_the_axes_follows_the_shape():
    samples = np.random.default_rng(0).normal(0, 0.1, 16_000)
    by_frame = spectrogram_of(samples, [1, 98, 80], preset="kaldi")
    np.testing.assert_array_equal(spectrogram_of(samples, [1, 80, 98], preset="kaldi"), by_frame.T)


@pytest.mark.parametrize(
    ("shape", "keys", "cure"),
    [
        ([1, 576], {"rate": 16_000, "window": 512}, "Set `window = 576`"),
        ([1, 80, 3000], {"rate": 16_000}, "set `preset`"),
        ([1, 15_600], {"preset": "yamnet"}, "remove `preset`"),
        ([1, 64, 128], {"preset": "librosa"}, "Set `mels`"),
        ([1, 98, 80], {"preset": "kaldi", "window": 8000}, "Check `window`"),
        ([1, 96, 64], {"preset": "yamnet", "rate": 8000}, "`high` to 4000 or less"),
        ([1, 98, 80], {"preset": "kaldi", "spectrogram": {"floor": 0}}, "Set `floor` or `offset`"),
        ([1, 98, 80], {"preset": "kaldi", "spectrogram": {"mean": [1, 2]}}, "one for each of 80 bands"),
    ],
)
def test_settings_that_do_not_fill_the_input_are_refused_with_their_cure(shape, keys, cure):
    with pytest.raises(BuildError, match=cure):
        settled(shape, **keys)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"window": 512}, "`rate` is missing"),
        ({"rate": 16_000, "spectrogram": {"mels": 40}}, "name the nearest"),
        ({"preset": "torchaudio", "spectrogram": {"fft": 1024}}, "set `step` too"),
    ],
)
def test_a_table_that_says_too_little_is_refused(keys, problem):
    with pytest.raises(ValidationError, match=problem):
        TABLE.validate_python(keys)


@pytest.mark.parametrize(
    ("preset", "shape", "mean", "deviation", "one_value"),
    [
        ("whisper", [80, 100], 0.1720, 0.2287, 0.2133),
        ("kaldi", [98, 80], 16.4906, 3.7017, 16.9485),
        ("librosa", [128, 31], -16.8081, 11.0358, -23.6782),
        ("torchaudio", [64, 81], -12.8342, 9.8884, -22.4824),
        ("yamnet", [96, 64], -0.9736, 1.2271, 3.2049),
        ("vggish", [96, 64], -0.9355, 1.1996, 3.2052),
        ("tensorflow_mfcc", [49, 10], -1.0174, 3.2322, -1.2493),
    ],
)
def test_a_preset_keeps_its_values(preset, shape, mean, deviation, one_value):
    """These are our own, from code that benchmarks/spectrograms.py had held to its makers'."""
    time = np.arange(16_000) / 16_000
    sweep = 0.3 * np.sin(2 * np.pi * 3500 * time**2) + np.random.RandomState(0).normal(0.01, 0.01, len(time))
    values = spectrogram_of(sweep, shape, preset=preset, rate=16_000)
    assert (values.mean(), values.std(), values[3, 5]) == pytest.approx((mean, deviation, one_value), abs=1e-3)
