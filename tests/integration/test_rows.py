"""Models with several inputs, from their files to their bundles."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import soundfile
from PIL import Image

from kit import models
from kit.bundles import laid_out, members
from kit.project import Project
from toolchain.onnx_graph.runtime import Session

ROWS = 12
WORDS = ["?", "private", "cat", "dog", "on", "mat"]
MODELS = """
[datasets]
pairs = { source = "pairs.csv", labels = "pairs.csv" }
scenes = { source = "scenes" }
captions = { source = "captions.txt" }

[models.brighter]
source = "brighter.onnx"
task = "classification"
validation = "pairs"
input.preset = "unit"
gate.allow_undecided = true

[models.fusion]
source = "fusion.onnx"
validation = "scenes"
feed.colour = { preset = "tf", size = { width = 8, height = 4 } }
feed.microphone = { rate = 8000, window = 800 }
gate.allow_undecided = true

[models.captioned]
source = "captioned.onnx"
validation = "captions"
input.preset = "unit"
feed.words = { tokenizer = "tokenizer.json" }
gate.allow_undecided = true

[targets.onnx]
precision = "float32"
"""
PICTURE = [1, 3, 4, 8]


def brighter():
    """Gives class 0 where the left picture is the brighter one, and 1 where the right is."""
    nodes = [
        ("Sub", "left right", "difference"),
        ("Conv", "difference w", "scores"),
        ("Flatten", "scores", "y"),
    ]
    weights = np.stack([np.ones(PICTURE[1:]), -np.ones(PICTURE[1:])])
    return models.graph(nodes, {"left": PICTURE, "right": PICTURE}, {"y": [1, 2]}, {"w": weights})


def fusion():
    """Takes a picture of any size, an NHWC array with three channels, and sound."""
    random = np.random.default_rng(0)
    nodes = [
        ("Conv", "colour w", "seen"),
        ("Transpose", "depth", "planes", {"perm": [0, 3, 1, 2]}),
        ("Conv", "planes v", "felt"),
        ("Add", "seen felt", "sum"),
        ("Flatten", "sum", "flat"),
        ("MatMul", "microphone m", "heard"),
        ("Add", "flat heard", "y"),
    ]
    inputs = {"colour": [1, 3, "h", "w"], "depth": [1, 5, 5, 3], "microphone": [1, 800]}
    shapes = {"w": (6, 3, 4, 8), "v": (6, 3, 5, 5), "m": (800, 6)}
    return models.graph(nodes, inputs, {"y": [1, 6]}, {name: random.normal(size=each) for name, each in shapes.items()})


def captioned():
    random = np.random.default_rng(1)
    nodes = [
        ("Conv", "image w", "seen"),
        ("Flatten", "seen", "flat"),
        ("Gather", "table words", "vectors"),
        ("ReduceMean", "vectors", "read", {"axes": [1], "keepdims": 0}),
        ("Add", "flat read", "y"),
    ]
    constants = {"w": random.normal(size=(5, *PICTURE[1:])), "table": random.normal(size=(len(WORDS), 5))}
    model = models.graph(nodes, {"image": PICTURE, "words": [1, 4]}, {"y": [1, 5]}, constants)
    model.graph.input[1].type.tensor_type.elem_type = onnx.TensorProto.INT64
    return model


def noise(random, top=256):
    return Image.fromarray(random.integers(0, top, (4, 8, 3), np.uint8))


def write_datasets(project):
    random = np.random.default_rng(0)
    for folder in ("secret l", "secret r", "scenes/colour", "scenes/depth", "scenes/microphone"):
        (project / folder).mkdir(parents=True)
    pairs = ["right,label,left"]
    captions = []
    for number in range(ROWS):
        label = number % 2
        noise(random, 100 if label else 256).save(project / f"secret l/{number} a.png")
        noise(random, 256 if label else 100).save(project / f"secret r/{number} a.png")
        pairs.append(f"secret r/{number} a.png,{label},secret l/{number} a.png")
        captions.append(f"secret l/{number} a.png private {' '.join(random.choice(WORDS[2:], 3))}")
        noise(random).save(project / f"scenes/colour/{number}.png")
        np.save(project / f"scenes/depth/{number}.npy", random.normal(size=(5, 5, 3)))
        soundfile.write(project / f"scenes/microphone/{number}.wav", random.uniform(-0.5, 0.5, 1600), 8000)
    (project / "pairs.csv").write_bytes("\r\n".join(pairs).encode())
    (project / "captions.txt").write_text("\n".join(captions), encoding="utf-16")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("store"))
    write_datasets(project)
    for make in (brighter, fusion, captioned):
        models.save(make(), project / f"{make.__name__}.onnx")
    words = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(WORDS)}, "unk_token": "?"}
    project.write("tokenizer.json", json.dumps({"pre_tokenizer": {"type": "Whitespace"}, "model": words}))
    project.write("models.toml", MODELS).doit("build")
    return project


@pytest.fixture(scope="module")
def bundle(built, tmp_path_factory):
    return laid_out(members(built, "models-0.0.0-onnx-float32"), tmp_path_factory.mktemp("bundle"))


def answers(bundle, model, *given):
    command = [sys.executable, "-I", bundle / "predict.py", "--model", model, "--json", *given]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["answers"]


def planes(path):
    return np.asarray(Image.open(path), np.float32).transpose(2, 0, 1)[None]


def test_each_input_gets_the_column_of_its_name_and_each_row_its_label(built):
    result = built.results()["brighter", "onnx-float32"]
    assert (result["reference"], result["value"], result["samples"]) == (1, 1, ROWS)


def test_the_bundle_feeds_a_picture_an_array_and_sound_as_the_source_takes_them(built, bundle):
    colour = built / "scenes/colour/3.png"
    depth = built / "scenes/depth/3.npy"
    sound = built / "scenes/microphone/3.wav"
    windows = soundfile.read(sound, dtype="float32")[0].reshape(2, 1, 800)
    still = {"colour": planes(colour) / 127.5 - 1, "depth": np.load(depth)[None].astype(np.float32)}
    expected = [Session(fusion())({**still, "microphone": each})["y"] for each in windows]
    found = [window["answers"][0]["values"] for window in answers(bundle, "fusion", colour, depth, sound)]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_bundle_feeds_a_picture_and_a_text(built, bundle):
    picture = built / "secret l/0 a.png"
    built.write("caption.txt", "cat on mat dog")
    expected = Session(captioned())({"image": planes(picture) / 255, "words": np.array([[2, 4, 5, 3]])})["y"]
    (answer,) = answers(bundle, "captioned", picture, built / "caption.txt")
    np.testing.assert_allclose(answer["values"], expected, atol=1e-3)


def test_no_name_or_text_of_a_row_leaves(built):
    shipped = members(built, "models-0.0.0-onnx-float32")
    published = {name: (built / "artifacts" / name).read_bytes() for name in ("report.html", "report.json")}
    for name, content in (shipped | published).items():
        assert b"secret " not in content, name
        assert b"private cat" not in content, name


@pytest.mark.thorough
def test_a_change_to_any_file_of_a_row_is_judged_again(built, tmp_path):
    project = built.copy_to(tmp_path)
    Image.new("RGB", (8, 4), "white").save(project / "secret r/0 a.png")
    outcome = project.doit("validate:onnx:brighter")
    assert "samples:brighter:pairs" in outcome.built
    assert project.results()["brighter", "onnx-float32"]["reference"] == pytest.approx(1 - 1 / ROWS, abs=1e-3)


@pytest.mark.thorough
def test_columns_in_the_wrong_order_get_no_verdict(built, tmp_path):
    project = built.copy_to(tmp_path).edit("right,label,left", "left,label,right", "pairs.csv")
    outcome = project.doit("validate:onnx:brighter", ok=False)
    assert "With the dataset's columns for left and right the other way round, it scores 1.000" in outcome.text
