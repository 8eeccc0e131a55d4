"""openWakeWord's models: one that branches on its own score, and one that is only a spectrogram."""

import numpy as np
import onnx
import pytest

MODELS = "pypi://openwakeword==0.4.0/openwakeword/resources/models"


@pytest.mark.thorough
def test_both_networks_of_hey_jarvis_run_on_the_chip(project):
    np.save(project / "features.npy", np.random.default_rng(0).normal(0, 10, (8, 16, 96)).astype(np.float32))
    project.write("models.toml", '[datasets.features]\nsource = "features.npy"\n[models.jarvis]\n')
    project.append(f'source = "{MODELS}/hey_jarvis_v0.1.onnx"\nvalidation = "features"')
    project.append('targets = ["rknn"]\nrknn.precision = "float16"').doit("compile")
    tail = onnx.load(project / "artifacts/jarvis/rknn-rk3588/jarvis.tail.onnx")
    assert [node.op_type for node in tail.graph.node] == ["GreaterOrEqual", "Where"]


@pytest.mark.thorough
def test_a_spectrogram_alone_is_refused_for_a_chip(project):
    np.save(project / "waves.npy", np.random.default_rng(0).normal(0, 1000, (40, 1760)).astype(np.float32))
    project.write("models.toml", '[datasets.waves]\nsource = "waves.npy"\n[models.mel]\n')
    project.append(f'source = "{MODELS}/melspectrogram.onnx"\ncalibration = "waves"\ntargets = ["rknn"]')
    refusal = project.doit("compile", ok=False).text
    assert "mel is only a spectrogram (Conv, Pow" in refusal
    assert 'onnx.precision = "float32"' in refusal
