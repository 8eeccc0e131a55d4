"""Whole builds of small models with state, from recordings of arrays and from clips."""

import numpy as np
import pytest
from PIL import Image

from kit import models, streams
from kit.bundles import laid_out, members
from toolchain.board.bundles import load
from toolchain.onnx_graph.runtime import Session

PROJECT = """
[datasets.recordings]
source = "recordings"

[models.net]
source = "net.onnx"
calibration = "recordings"
targets = ["onnx"]
quantize.effort = "fast"
"""
CARRYING = '[models.net.feed.state]\nfrom = "next_state"'


def bundled(project, folder):
    return load(laid_out(members(project, "models-0.0.0-onnx-int8"), folder))


@pytest.mark.parametrize(
    "cut",
    [
        pytest.param("", id="whole"),
        pytest.param('cut = ["heard", "kept"]\n', id="in the tail", marks=pytest.mark.thorough),
    ],
)
def test_the_lines_that_a_refusal_gives_make_a_bundle_that_follows_a_stream(project, tmp_path, cut):
    models.save(streams.integrator(), project / "net.onnx")
    (project / "recordings").mkdir()
    for number, recording in enumerate(streams.recordings(40, 10)):
        np.save(project / f"recordings/{number}.npy", recording)
    project.write("models.toml", PROJECT + cut)
    refusal = project.doit("build", ok=False).text
    assert all(line in refusal for line in CARRYING.splitlines())
    project.append(CARRYING).doit("build")

    (longer,) = streams.recordings(1, 20, seed=1) / 2
    session = Session(streams.integrator())
    wanted = streams.by_hand(lambda frame, state: session({"frame": frame, "state": state}).values(), longer)
    with bundled(project, tmp_path / "bundle") as model:
        answers = [model(frame) for frame in longer]
    assert {each["output"] for step in answers for each in step} == {"level"}
    found = np.array([step[0]["values"] for step in answers])
    assert np.linalg.norm(found - wanted) < 0.05 * np.linalg.norm(wanted)


def test_a_video_model_is_judged_on_folders_of_frames(project):
    nodes = [
        ("Conv", "image mixing", "seen"),
        ("Mul", "state keeping", "kept"),
        ("Add", "kept seen", "next_state"),
        ("GlobalAveragePool", "next_state", "pooled"),
        ("Flatten", "pooled", "logits"),
    ]
    shape = [1, 3, 8, 8]
    constants = {"mixing": 4 * np.eye(3)[..., None, None], "keeping": [0.8]}
    outputs = {"next_state": shape, "logits": [1, 3]}
    models.save(models.graph(nodes, {"image": shape, "state": shape}, outputs, constants), project / "net.onnx")
    random = np.random.default_rng(0)
    for clip in range(32):
        (project / f"recordings/{clip}").mkdir(parents=True)
        for frame in (8, 9, 10, 11):
            pixels = random.integers(0, 60, (8, 8, 3), np.uint8)
            pixels[..., clip % 3] += 150
            Image.fromarray(pixels).save(project / f"recordings/{clip}/{frame}.png")
    project.write("models.toml", f'{PROJECT}task = "classification"\ninput.preset = "unit"\n{CARRYING}')
    assert "along 16 clips, in 64 steps" in project.doit("build").text
    assert project.results()["net", "onnx-int8"]["value"] == 1
