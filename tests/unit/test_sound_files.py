"""Reading sound, cutting it into windows, and choosing what a model hears of a dataset."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from toolchain.board.sound import SoundInput
from toolchain.board.sound_files import SoundFile
from toolchain.data.playback import MOST_VALIDATION_WINDOWS, as_played, windows_in
from toolchain.data.workers.sound_copies import RecordedFile, find_sound_copies
from toolchain.data.workers.sounds import SoundInspector
from toolchain.errors import BuildError
from toolchain.records.contract import Contract, Input
from toolchain.records.dataset import Sample
from toolchain.records.sound import Sound

RATE = 16_000


def taking(window, hop=None, shape=None, **more):
    return SoundInput(Sound(rate=RATE, window=window, hop=hop or window, **more).to_json(), shape or [1, window])


def chord(rate, seconds=0.5):
    time = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1250 * time)


def babble(seed, seconds=1.0):
    """Gives low noise that comes and goes, as speech does."""
    random = np.random.default_rng(seed)
    count = round(RATE * seconds)
    noise = np.convolve(random.normal(size=count), np.hanning(12), "same")
    return 0.05 * noise * np.interp(np.arange(count), np.linspace(0, count, 9), random.uniform(size=9))


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels", "slack"),
    [
        ("a.wav", 16_000, "PCM_16", 1, 1e-4),
        ("a.WAV", 44_100, "PCM_24", 2, 1e-3),
        ("a.wav", 8_000, "PCM_U8", 1, 0.02),
        ("a.wav", 8_000, "ULAW", 1, 0.02),
        ("a.wav", 48_000, "FLOAT", 6, 1e-3),
        ("a.flac", 22_050, "PCM_16", 2, 1e-3),
        ("a.ogg", 44_100, "VORBIS", 1, 0.03),
    ],
)
def test_every_encoding_gives_the_same_windows(tmp_path, name, rate, subtype, channels, slack):
    soundfile.write(tmp_path / name, np.tile(chord(rate)[:, None], channels), rate, subtype)
    windows = list(taking(576, 512).windows_of_file(tmp_path / name))
    assert [(each.start, each.end) for each in windows] == [
        (at * 512 / RATE, (at * 512 + 576) / RATE) for at in range(15)
    ]
    np.testing.assert_allclose(windows[7].values[0], chord(RATE)[7 * 512 :][:576], atol=slack)


@settings(max_examples=60)
@given(window=st.integers(2, 40), hop=st.integers(1, 60), blocks=st.lists(st.integers(0, 50), max_size=8))
def test_windows_start_at_multiples_of_the_hop_however_the_sound_comes(window, hop, blocks):
    samples = np.arange(1, sum(blocks) + 1, dtype=np.float32)
    found = [each.values[0] for each in taking(window, hop).windows(np.split(samples, np.cumsum(blocks)))]
    expected = [samples[start : start + window] for start in range(0, len(samples) - window + 1, hop)]
    if 0 < len(samples) < window:
        expected = [np.pad(samples, (0, window - len(samples)))]
    np.testing.assert_array_equal(found, expected)


def test_resampling_does_not_depend_on_the_blocks():
    sound = chord(44_100)
    whole = [each.values for each in taking(512).windows([sound], 44_100)]
    cutter = taking(512).start(44_100)
    live = [window for block in np.array_split(sound, 37) for window in cutter.push(block)] + cutter.finish()
    np.testing.assert_array_equal([each.values for each in live], whole)


def test_only_a_preset_that_says_so_pads_the_last_window():
    ends = [each.end * RATE for each in taking(100, pads_last=True).windows([np.ones(230)])]
    assert ends == pytest.approx([100, 200, 230])
    assert len(list(taking(100, pads_last=True).windows([np.ones(200)]))) == 2


def test_sixteen_bit_units_come_back_as_they_were():
    pcm = np.array([-32768, -1, 0, 32767], np.int16)
    (window,) = taking(4, scale=32_768.0, integers=True).windows([pcm])
    assert window.values.tolist() == [pcm.tolist()]


def test_two_channels_lie_as_the_input_has_them():
    stereo = np.array([[0.25, -0.25]] * 3)
    (first,) = taking(3, shape=[1, 2, 3], channels=2).windows([stereo])
    (last,) = taking(3, shape=[1, 3, 2], channels=2).windows([stereo])
    assert first.values[0].T.tolist() == last.values[0].tolist() == stereo.tolist()
    with pytest.raises(ValueError, match="it has 3 channels, and the model takes 2"):
        list(taking(3, shape=[1, 2, 3], channels=2).windows([np.zeros((3, 3))]))


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "aiff"])
def test_a_file_that_was_cut_off_is_refused_by_name(tmp_path, ending):
    path = tmp_path / f"cut.{ending}"
    soundfile.write(path, babble(0, seconds=3), RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(BuildError, match=rf"cut\.{ending} cannot be used: it is .*cut off"):
        SoundInspector().inspect(path.name, path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is empty"),
        (b"<html>Not found</html>", "it is no WAV, FLAC or Ogg file"),
        ([], "it holds no sound"),
        ([0, np.nan], "it holds NaN"),
        ([0, 20_000], "where full scale is 1"),
    ],
)
def test_a_file_without_usable_sound_is_refused(tmp_path, content, reason):
    path = tmp_path / "bad.wav"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        soundfile.write(path, np.array(content, float), RATE, "FLOAT")
    with pytest.raises(BuildError, match=reason):
        SoundInspector().inspect(path.name, path)


def test_a_folder_is_not_taken_for_a_damaged_file(tmp_path):
    with pytest.raises(ValueError, match="it is a folder"):
        SoundFile(tmp_path)


def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = tmp_path / "piped.wav"
    soundfile.write(path, chord(RATE), RATE)
    content = path.read_bytes()
    length_at = content.index(b"data") + 4
    path.write_bytes(content[:length_at] + b"\xff\xff\xff\xff" + content[length_at + 4 :])
    assert SoundInspector().inspect(path.name, path).seconds == 0.5


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg"])
def test_an_excerpt_is_that_part_of_the_whole(tmp_path, ending):
    soundfile.write(tmp_path / f"long.{ending}", babble(0, seconds=9), RATE)
    file = SoundFile(tmp_path / f"long.{ending}")
    whole = np.concatenate(list(file.blocks()))
    np.testing.assert_allclose(np.concatenate(list(file.blocks((3.0, 8.5)))), whole[48_000:136_000], atol=1e-6)


def copies_among(folder, recordings):
    files = []
    for name, (samples, rate) in recordings.items():
        soundfile.write(folder / name, samples, rate)
        files.append(RecordedFile(sha256=name, path=folder / name, seconds=len(samples) / rate))
    originals = find_sound_copies(files)
    groups = {}
    for name in recordings:
        groups.setdefault(originals.get(name, name), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def test_other_encodings_of_a_recording_are_its_copies(tmp_path):
    first = babble(0)
    copies = {
        "a.wav": (first, RATE),
        "a.ogg": (first, RATE),
        "a.mp3": (first, RATE),
        "telephone.wav": (soxr.resample(first, RATE, 8000), 8000),
        "stereo.flac": (np.tile(soxr.resample(first, RATE, 44_100)[:, None], 2), 44_100),
        "quiet and late.wav": (np.pad(first / 10, (333, 0)), RATE),
    }
    others = {f"{seed}.wav": (babble(seed), RATE) for seed in range(1, 9)}
    assert copies_among(tmp_path, copies | others) == [list(copies)]


def test_recordings_of_one_steady_tone_are_no_copies(tmp_path):
    noises = np.random.default_rng(0).normal(0, 0.002, (6, RATE // 2))
    assert not copies_among(tmp_path, {f"{at}.wav": (chord(RATE) + each, RATE) for at, each in enumerate(noises)})


VOICE = Sound(rate=RATE, window=576, hop=512)
CONTRACT = Contract(inputs=[Input("x", [1, 576], "float32", False, sound=VOICE)], outputs=[])


def recordings(*lengths):
    return [Sample(f"{at}.wav", f"{at}.wav", str(at), seconds=each, peak=0.5) for at, each in enumerate(lengths)]


@pytest.mark.parametrize("count", [1, 4, 30])
def test_calibration_hears_quiet_and_loud_sound_and_silence(count):
    played = as_played(recordings(*[3.0] * count), "calibration", CONTRACT)
    assert {each.gain for each in played} == {None, 0.0, 0.03, 0.1, 0.3, 2.0}
    assert len({each.name for each in played}) == count


def test_hours_of_sound_give_excerpts_and_short_files_stay_whole():
    played = as_played(recordings(7200.0, 5.0, 3600.0), "validation", CONTRACT)
    assert [replace(each, gain=0.1) for each in played[:3]] == played[3:]
    assert played[1].excerpt is None
    assert 0 < played[0].excerpt[0] < played[0].excerpt[1] <= 7200
    assert sum(windows_in(each, VOICE) for each in played[:3]) == pytest.approx(MOST_VALIDATION_WINDOWS, abs=4)
