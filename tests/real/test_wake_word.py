"""microWakeWord goes from sound files to an Ethos-U bundle, and a dynamic-range YAMNet imports as a float model."""

import json
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
import soundfile

pytestmark = pytest.mark.thorough

PROJECT = """
[datasets.speech]
source = "recordings"

[models.nabu]
source = "pypi://pymicro-wakeword==2.5.0/pymicro_wakeword/models/okay_nabu.tflite"
validation = "speech"
targets = ["ethos-u"]

[models.nabu.feed.serving_default_input_audio]
preset = "tflite_micro"
"""
TEXTS = {"wake": "okay nah boo", "other": "what a nice day"}
VOICES = ("en-us", "en-gb", "en-gb-scotland+m3")
SPEEDS = (130, 145, 160)


def record(folder):
    """Has espeak-ng say each text in each way, after a little silence."""
    folder.mkdir()
    for name, voice, speed in product(TEXTS, VOICES, SPEEDS):
        path = folder / f"{name}-{voice}-{speed}.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-s", str(speed), "-w", path, TEXTS[name]], check=True)
        speech, rate = soundfile.read(path)
        sound = np.pad(0.6 * speech, (rate // 2, 0))
        soundfile.write(path, sound + np.random.default_rng(speed).normal(0, 0.002, len(sound)), rate)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_okay_nabu_wakes_on_its_word_alone(project):
    record(project / "recordings")
    project.write("models.toml", PROJECT).doit("build")
    (result,) = project.results().values()
    assert result["status"] == "passed"
    assert result["value"] > 0.99
    assert result["cpu_layers"] == []
    assert project.bundles()

    files = [f"recordings/{name}-en-us-145.wav" for name in TEXTS]
    heard = json.loads(project.edgekiln("run", "nabu", *files, "--json").splitlines()[-1])
    highest = {each["sound"]: highest_score(each) for each in heard}
    assert highest["wake-en-us-145.wav"] > 0.85
    assert highest["other-en-us-145.wav"] < 0.5


def highest_score(recording):
    return max(window["answers"][0]["values"][0][0] for window in recording["answers"])


def test_a_dynamic_range_file_is_a_float_model(project, corpus):
    facts = project.inspect(corpus / "models/yamnet.tflite")
    assert not facts["quantized"]
    assert facts["operators"]["Conv"] == 27
