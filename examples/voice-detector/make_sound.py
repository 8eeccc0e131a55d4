"""Writes seeded recordings of speech between pauses, over noise, into sound/. It needs espeak-ng and numpy."""

import io
import subprocess
import wave
from pathlib import Path

import numpy as np

ACCENTS = ("en-us", "en-gb", "en-gb-scotland", "en-029")
VOICES = ("m1", "m2", "m3", "m7", "f1", "f2", "f3", "f4")
VERBS = ("Turn on", "Switch off", "Please check", "Do not open", "Who has moved", "I cannot find")
THINGS = ("the lamp", "the radio", "my phone", "the front door", "the heating", "that window")
PLACES = ("upstairs", "in the kitchen", "right now", "before seven", "again", "in the garden")
FULL_SCALE = 32_767


def write_recordings(folder, count, seed):
    """Writes so many WAV files of a few seconds each."""
    dice = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        speech, rate = _spoken(dice)
        pauses = (dice.uniform(0.4, 1.0, 2) * rate).astype(int)
        sound = np.pad(speech * dice.uniform(0.3, 0.9), pauses)
        sound += _noise(dice, len(sound)) * dice.uniform(0.001, 0.02)
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            file.setnchannels(1)
            file.setsampwidth(2)
            file.setframerate(rate)
            file.writeframes((sound.clip(-1, 1) * FULL_SCALE).astype("<i2").tobytes())


def _spoken(dice):
    """Returns one sentence in some voice, as samples from -1 to 1, and their rate."""
    sentence = " ".join(dice.choice(words) for words in (VERBS, THINGS, PLACES))
    voice = f"{dice.choice(ACCENTS)}+{dice.choice(VOICES)}"
    speed = str(dice.integers(140, 200))
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", speed, sentence]
    said = subprocess.run(command, capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(said)) as file:
        samples = np.frombuffer(file.readframes(len(said)), "<i2")
        return samples / FULL_SCALE, file.getframerate()


def _noise(dice, length):
    """Returns noise with a deviation of 1, somewhere between a hiss and a rumble."""
    smoothing = np.ones(dice.integers(1, 40))
    noise = np.convolve(dice.normal(size=length), smoothing, mode="same")
    return noise / noise.std()


if __name__ == "__main__":
    here = Path(__file__).parent
    write_recordings(here / "sound/calibration", count=24, seed=0)
    write_recordings(here / "sound/validation", count=96, seed=1)
