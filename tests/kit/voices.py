"""Builds Silero's voice detector, and compares its bundles with the source on recordings that the build never saw.

The source runs in plain onnxruntime, in a loop of its own. Each bundle runs through its own predict.py.
"""

import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import soundfile
import soxr

from kit.bundles import laid_out, members
from kit.project import REPOSITORY, python_of
from toolchain.engine.execution.setups import VARIABLES
from toolchain.targets.rknn.toolkits import TOOLKITS

RATE = 16000
WINDOW = 576
HOP = 512
GAINS = (1.0, 0.1)
VARIANTS = ("onnx-int8", "rknn-rk3588")
PROJECT = """
[datasets.speech]
source = '{recordings}'

[models.vad]
source = "pypi://silero-vad==6.2.3/silero_vad/data/silero_vad.onnx"
calibration = "speech"
targets = ["onnx", "rknn"]

[models.vad.feed.input]
rate = 16000
window = 576
hop = 512

[models.vad.feed.sr]
value = 16000

[models.vad.feed.state]
from = "stateN"

[targets.rknn]
chips = ["rk3588"]
"""
WORDS = [
    "open",
    "close",
    "window",
    "kitchen",
    "light",
    "please",
    "seven",
    "morning",
    "louder",
    "music",
    "stop",
    "weather",
    "tomorrow",
    "thanks",
]
VOICES = ("en-us", "en-gb+f3", "de+m3", "fr+f2", "es+m1", "it+f4")


class Agreement(NamedTuple):
    variant: str
    gain: float
    windows: int
    speech: float  # the share of windows that the source calls speech
    same: float  # the share on which the bundle decides as the source does


def speak(folder, count, *, seed, phrases=1):
    """Writes recordings of synthetic speech between pauses, with some noise."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for number in range(count):
        parts = []
        for _ in range(phrases):
            text = " ".join(random.choice(WORDS, 2))
            speed = str(random.integers(150, 200))
            command = ["espeak-ng", "--stdout", "-v", random.choice(VOICES), "-s", speed, text]
            said, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)), dtype="float32")
            pause = np.zeros(int(RATE * random.uniform(0.3, 0.8)))
            parts += [pause, soxr.resample(said, rate, RATE) * random.uniform(0.4, 1)]
        sound = np.concatenate(parts)
        sound += random.normal(size=len(sound)) * 10 ** random.uniform(-3.5, -2)
        soundfile.write(folder / f"{number:03}.wav", sound.clip(-1, 1), RATE)
    return folder


def agreements(project, unseen, scratch):
    """Yields each bundle's agreement with the source at each volume, over these whole recordings."""
    sounds = [_read(path) * np.float32(gain) for gain in GAINS for path in sorted(unseen.glob("*.wav"))]
    np.savez(scratch / "sounds.npz", *sounds)
    source = onnxruntime.InferenceSession(project.stored("fetch:vad", "silero_vad.onnx").read_bytes())
    wanted = np.concatenate([_by_the_source(source, each) for each in sounds]).reshape(len(GAINS), -1) > 0.5
    for variant in VARIANTS:
        found = _by_a_bundle(project, variant, scratch).reshape(wanted.shape) > 0.5
        for gain, ours, theirs in zip(GAINS, found, wanted, strict=True):
            yield Agreement(variant, gain, windows=len(theirs), speech=theirs.mean(), same=(ours == theirs).mean())


def _read(path):
    sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(sound.mean(1), rate, RATE)


def _by_the_source(session, sound):
    state = np.zeros((2, 1, 128), np.float32)
    scores = []
    for start in range(0, len(sound) - WINDOW + 1, HOP):
        feed = {"input": sound[None, start : start + WINDOW], "state": state, "sr": np.array(RATE)}
        score, state = session.run(["output", "stateN"], feed)
        scores.append(score.item())
    return scores


def _by_a_bundle(project, variant, scratch):
    folder = scratch / variant
    bundle = laid_out(members(project, f"models-0.0.0-{variant}"), folder / "bundle")
    script = [Path(__file__).with_name("listen_with_bundle.py"), bundle, scratch / "sounds.npz"]
    if variant.startswith("rknn"):
        compiled = [project.stored("compile:rknn:vad:rk3588", name) for name in ("model.onnx", "contract.json")]
        command = [python_of(TOOLKITS["2.3.2"]), "-P", *script, *compiled]
    else:
        command = [sys.executable, "-P", *script]
    for name in ("work/attempt", "home"):  # as a worker has them, which equal bytes need
        (folder / name).mkdir(parents=True)
    variables = os.environ | VARIABLES | {"PYTHONPATH": str(REPOSITORY), "TMPDIR": str(folder / "home")}
    ended = subprocess.run(command, cwd=folder / "work/attempt", env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return np.load(folder / "work/attempt/scores.npy")
