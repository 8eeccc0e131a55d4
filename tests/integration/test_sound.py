"""A model of sound, from files to a bundle and a report."""

import io
import os
import re
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import soundfile

from kit import models
from kit.project import REPOSITORY, python_of
from toolchain.config.release import REPORTS
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.sources.environments import TENSORFLOW, TORCH

WINDOW = 400
FORMATS = [("wav", 8000), ("FLAC", 22_050), ("ogg", 16_000)]
PROJECT = """
[datasets.calls]
source = "calls.zip"
labels = "calls.zip"

[models.beep]
source = "beep.onnx"
task = "classification"
calibration = "calls"
targets = ["onnx"]
quantize.effort = "fast"
feed.samples = { rate = 8000, scale = 32768 }
"""


def loudness_detector():
    """Says yes to a window that is louder than a hiss, in 16-bit units."""
    nodes = [("Relu", "samples", "positive"), ("Gemm", "positive weights bias", "logit"), ("Sigmoid", "logit", "yes")]
    constants = {"weights": np.full((WINDOW, 1), 0.02 / WINDOW), "bias": [-4.0]}
    return models.graph(nodes, {"samples": [1, WINDOW]}, {"yes": [1, 1]}, constants)


def write_calls(path, count):
    """Half of the files have a short beep. Their folder sorts first, and would be class 0 by that."""
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for at in range(count):
            ending, rate = FORMATS[at % len(FORMATS)]
            time = np.arange(rate * 3 // 10) / rate
            sound = random.normal(0, 0.001, len(time))
            if at % 2:
                sound += 0.7 * np.sin(2 * np.pi * (300 + 20 * at) * time) * ((time >= 0.1) & (time < 0.2))
            content = io.BytesIO()
            soundfile.write(content, sound, rate, format=ending)
            archive.writestr(f"{'beep' if at % 2 else 'negative'}/private-{at}.{ending}", content.getvalue())


def pieces_of_sound(project):
    """Returns a few samples of each WAV file and of each window, as the file has them and as the model is fed them."""
    with zipfile.ZipFile(project / "calls.zip") as archive:
        pieces = {archive.read(name)[-32:] for name in archive.namelist() if name.endswith(".wav")}
    for use in ("calibration", "validation"):
        rows = TensorFile(project.stored(f"samples:beep:calls/{use}", "samples.bin"))
        pieces |= {row["samples"][0, :8].tobytes() for row in rows if row["samples"][0, :8].all()}
    return pieces


def test_class_folders_of_sound_give_a_bundle_and_no_sound_leaves(project, tmp_path):
    project.variables["EDGEKILN_REMOTE_CACHE"] = str(tmp_path / "shared")
    project.write("models.toml", PROJECT)
    (project / "beep.onnx").write_bytes(loudness_detector().SerializeToString())
    write_calls(project / "calls.zip", 60)
    project.doit("build")

    result = project.results()["beep", "onnx-int8"]
    assert (result["status"], result["reference"], result["value"]) == ("passed", 1, 1)
    assert (result["samples"], result["windows"]) == (30, 180)
    assert any("at a tenth of the volume" in each["name"] for each in result["checks"])

    private = (project / "artifacts/report-private.html").read_text()
    public = (project / "artifacts/report.html").read_text()
    assert private.count("<polyline") == 8
    assert "<polyline" not in public
    assert "private-" not in public.replace("report-private", "")

    (bundle,) = (project / "artifacts/release").glob("*.tar.gz")
    with tarfile.open(bundle) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    assert [content for name, content in files.items() if name.endswith("labels.txt")] == [b"negative\nbeep\n"]
    assert not any(re.search(rb"private-\d", content) for content in files.values())

    pushed = [path.read_bytes() for path in (tmp_path / "shared").rglob("*") if path.is_file()]
    assert bundle.read_bytes() in pushed
    reports = [(project / "artifacts" / name).read_bytes() for name in REPORTS]
    published = b"".join([*pushed, *files.values(), *reports])
    pieces = pieces_of_sound(project)
    assert len(pieces) > 500
    assert not [piece for piece in pieces if piece in published]
    assert b'"timeline"' not in published


@pytest.mark.thorough
@pytest.mark.parametrize(("toolchain", "preset"), [(TORCH, "whisper"), (TENSORFLOW, "tensorflow_mfcc")])
def test_a_preset_equals_its_makers_own(tmp_path, toolchain, preset):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 20_000), 16_000)
    command = [python_of(toolchain), "-P", REPOSITORY / "benchmarks/spectrograms.py", tmp_path / "noise.wav", preset]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    printed = subprocess.run(command, env=environment, capture_output=True, check=True, text=True).stdout
    assert float(re.search(r"at most (\S+),", printed)[1]) < 1e-3
