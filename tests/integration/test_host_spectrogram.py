"""Models that begin with a spectrogram, from their sound to their bundle."""

import json
import subprocess
import sys

import numpy as np
import soundfile

from kit import models
from kit.bundles import laid_out, members
from kit.spectrograms import LENGTH, log_mels, network, powers, sketch
from toolchain.onnx_graph.runtime import Session

MODELS = """
[datasets]
sounds = { source = "sounds" }
arrays = { source = "arrays.npy" }

[models.heard]
source = "one.onnx"
validation = "sounds"
feed.x.rate = 8000
gate.allow_undecided = true

[models.given]
source = "two.onnx"
validation = "arrays"
gate.allow_undecided = true

[targets.onnx]
precision = "float32"
"""


def answers(folder, model, file):
    command = [sys.executable, folder / "predict.py", "--model", model, "--json", file]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)["answers"]


def test_a_bundle_takes_the_waveform_and_gives_what_the_source_does(project, tmp_path):
    g = sketch(0, "pytorch")
    power = powers(g, "pytorch")
    scores = network(g, log_mels(g, power))
    one = g.model(scores)
    two = g.model(g.op("Add", scores, network(g, g.op("Sqrt", power))))  # whose network takes two spectrograms
    models.save(one, project / "one.onnx")
    models.save(two, project / "two.onnx")
    waves = np.random.default_rng(0).normal(0, 0.1, (12, LENGTH)).astype(np.float32)
    np.save(project / "arrays.npy", waves)
    np.save(project / "first.npy", waves[0])
    (project / "sounds").mkdir()
    for number, pair in enumerate(waves.reshape(6, -1)):
        soundfile.write(project / f"sounds/{number}.wav", pair, 8000, "FLOAT")

    project.write("models.toml", MODELS).doit("bundle")
    folder = laid_out(members(project, "models-0.0.0-onnx-float32"), tmp_path / "bundle")

    assert Session(folder / "given/given.onnx").inputs[0] == "x"
    assert len(Session(folder / "given/given.onnx").inputs) == 2
    (answer,) = answers(folder, "given", project / "first.npy")
    np.testing.assert_allclose(answer["values"], *Session(two)({"x": waves[:1]}).values(), atol=1e-3)
    spans = answers(folder, "heard", project / "sounds/0.wav")
    for span, wave in zip(spans, waves[:2], strict=True):
        np.testing.assert_allclose(span["answers"][0]["values"], *Session(one)({"x": wave[None]}).values(), atol=1e-3)
    assert "heard/spectrogram.json" in (folder / "README.md").read_text()
