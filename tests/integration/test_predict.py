"""predict.py and `edgekiln run`, for a model of every task."""

import ast
import json
import subprocess
import sys

import numpy as np
import pytest
import tomlkit
from PIL import Image
from pycocotools import mask as run_lengths

from kit import models, spoiling, yolo
from kit.bundles import assert_alike, laid_out, members, predicted
from kit.project import BIN, Project, colour_image
from toolchain.board.answers import Scene, as_json
from toolchain.data.workers.pieces import by_sample
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract

SUBJECTS = {each.__name__: each for each in spoiling.SUBJECTS if each.__name__ not in ("probabilities", "sigmoids")}
SIZES = [(300, 200), (120, 333), (64, 64)] * 2
BUNDLE = "models-0.0.0-onnx-float32"
OWN = """\
from pathlib import Path

DATA_FILES = ["side.txt", "truth/*"]

def decode(outputs, width, height):
    side = float(Path("side.txt").read_text())
    label = int(outputs["y"].argmax())
    return [[1, 1, side, side, 0.8, label], [0, 0, side, side, 0.9, label]]

def smaller(outputs, width, height):
    return [[0, 0, 64, 64, 0.6, int(outputs["y"].argmax())]]

def score(outputs, reference, label):
    return float(Path("truth/patient.txt").read_text())
"""


def choosing(subject):
    """A model that gives the subject's first, second or third outputs for a red, green or blue image."""
    nodes = [("GlobalAveragePool", "image", "means"), ("Flatten", "means", "flat"), ("Mul", "flat sharp", "logits")]
    nodes = [*nodes, ("Softmax", "logits", "choice")]
    constants = {"sharp": np.array([1000.0])}
    shapes = {}
    for name, values in ({"y": subject.y} | subject.beside).items():
        shapes[name] = [1, *values.shape[1:]]
        constants |= {f"{name}_rows": np.array(values[:3]).reshape(3, -1), f"{name}_shape": np.array(shapes[name])}
        nodes += [("MatMul", f"choice {name}_rows", f"{name}_flat"), ("Reshape", f"{name}_flat {name}_shape", name)]
    return models.graph(nodes, {"image": [1, 3, subject.side, subject.side]}, shapes, constants)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("store"))
    tables = {}
    (project / "images").mkdir()
    for number, size in enumerate(SIZES):
        colour_image(number % 3, number, size).save(project / f"images/{number}.jpg")
    for name, make in SUBJECTS.items():
        models.save(choosing(subject := make()), project / f"{name}.onnx")
        tables[name] = {"source": f"{name}.onnx", "task": subject.task, "decode": dict(subject.settings)}
        tables[name] |= {"decoder": subject.decoder} if subject.task in ("pose", "obb") else {}
    project.write("keys.txt", tables["texts"]["decode"]["alphabet"])
    tables["texts"] |= {"decode": {"alphabet": "keys.txt"}}
    tables["own"] = {"source": "logits.onnx", "task": "detection", "decoder": "mine:decode"}
    tables["own_too"] = tables["own"] | {"decoder": "mine:smaller", "metric": "mine:score"}
    tables["on_host"] = {"source": "yolo.onnx", "task": "detection", "head": "host"}
    models.save(yolo.yolov8(), project.write("mine.py", OWN).write("side.txt", "128") / "yolo.onnx")
    project.write("truth/patient.txt", "1")
    shared = {"validation": "d", "input": {"preset": "ultralytics"}, "gate": {"allow_weak_reference": True}}
    document = {"datasets": {"d": {"source": "images"}}, "targets": {"onnx": {"precision": "float32"}}}
    document["models"] = {name: shared | table for name, table in tables.items()}
    project.write("models.toml", tomlkit.dumps(document)).doit("bundle")
    return project


@pytest.fixture(scope="module")
def bundle(built, tmp_path_factory):
    return laid_out(members(built, BUNDLE), tmp_path_factory.mktemp("board") / "bundle")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """With numpy, one image library and the runtime."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, folder], check=True)
    wheels = ["numpy", "opencv-python-headless", "onnxruntime"]
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", folder / "bin/python", *wheels], check=True)
    return [folder / "bin/python", "-I"]


def test_every_task_is_here():
    elsewhere = {"image_to_image"}  # test_image_to_image.py has pictures for it
    assert {make().task for make in SUBJECTS.values()} | elsewhere == set(installed_kinds())


@pytest.mark.parametrize("name", [*(name for name in SUBJECTS if name != "values"), "on_host"])
def test_predict_gives_the_answers_that_the_gate_judged(built, bundle, python, name):
    entry = next(each for each in json.loads((bundle / "manifest.json").read_text())["models"] if each["name"] == name)
    contract = Contract.read(built.stored(f"contract:{name}", "contract.json"))
    judged = TensorFile(built.stored(f"infer:onnx:{name}", "outputs.bin"))
    finals = list(run_tail(bundle / entry["host_tail"] if "host_tail" in entry else None, judged))
    settings = {} if name == "on_host" else SUBJECTS[name]().settings
    reader = reader_for(contract, {}, reading_of(entry["task"], entry["decoder"], settings))
    shown = reader.settings_for(finals)._replace(min_score=max(0.25, reader.settings.min_score))
    answers = Symbol(installed_kinds()[entry["task"]].answers).load()
    scenes = (Scene(*size, contract.picture, (), shown) for size in SIZES)
    samples = by_sample(finals, judged.cuts)  # the wide pictures of `texts` are read in windows
    expected = [
        list(map(as_json, answers(reader.decode(each), scene))) for each, scene in zip(samples, scenes, strict=True)
    ]
    assert expected[0] and expected[0] != expected[1] and ("host_steps" in entry) == (name == "on_host")
    assert_alike(predicted(python, bundle, name, sorted(built.root.glob("images/*"))), expected)


def test_places_are_in_the_images_own_pixels(built, bundle, python):
    """The third image is square, and a quarter of the input's size. Each mask is the right half of its box."""
    (found,) = predicted(python, bundle, "instances", [built / "images/2.jpg"])
    pairs = zip(sorted(found, key=lambda each: each["box"]), sorted(spoiling.instances().labels[2]), strict=True)
    for answer, (left, top, width, height, label, *_) in pairs:
        assert [*answer["box"], answer["class_id"]] == pytest.approx(
            [*np.array([left, top, left + width, top + height]) / 4, label]
        )
        packed = run_lengths.frPyObjects(answer["mask"], 64, 64)
        assert run_lengths.toBbox(packed) == pytest.approx(
            np.array([left + width / 2, top, width / 2, height]) / 4, abs=1.5
        )


def test_the_users_decoder_goes_along_with_its_data_and_without_the_metrics(built, bundle, python):
    ((answer,),) = predicted(python, bundle, "own", [built / "images/2.jpg"])
    assert answer == {"label": "class 2", "class_id": 2, "score": 0.9, "box": [0, 0, 32, 32]}
    assert [each.name for each in sorted(bundle.glob("own*/code/*"))] == ["mine.py", "side.txt", "mine.py"]
    assert not any(b"patient" in each.read_bytes() for each in bundle.rglob("*") if each.is_file())
    program = (
        f"import sys; sys.path.insert(0, {str(bundle)!r}); from predict import load;"
        f"print([load({str(bundle)!r}, name)('images/2.jpg')[0]['box'][2] for name in ('own', 'own_too')])"
    )
    assert subprocess.check_output([*python, "-B", "-c", program], text=True, cwd=built.root) == "[32.0, 16.0]\n"
    ((raw,),) = predicted(python, bundle, "values", [built / "images/2.jpg"])
    assert raw["output"] == "y" and raw["values"][0] == pytest.approx(spoiling.values().y[2])


def test_as_a_class_and_as_a_command(built, bundle, python, tmp_path):
    def command(*words):
        ended = subprocess.run([*python, bundle / "predict.py", *words], capture_output=True, text=True, cwd=built.root)
        assert "Traceback" not in ended.stderr, ended.stderr
        return ended.stdout + ended.stderr

    for name in ("poses", "instances", "texts", "masks"):
        assert command("images/0.jpg", "--model", name, "--draw", tmp_path / "out.png").startswith("images/0.jpg\n  ")
        drawn = np.asarray(Image.open(tmp_path / "out.png"))
        assert drawn.shape[1] == 300 and not np.array_equal(drawn, Image.open(built / "images/0.jpg"))
    assert "name one of this bundle's models: logits" in command("images/0.jpg")
    assert "error: keys.txt: OpenCV cannot decode it" in command("keys.txt", "--model", "tags")
    assert "would write over the image" in command("images/0.jpg", "--model", "tags", "--draw", "images/0.jpg")
    built.edgekiln("verify", bundle)  # nothing was left in it

    program = (
        f"import sys, numpy; sys.path.insert(0, {str(bundle)!r}); from predict import Predictor;"
        "print(Predictor('logits')(numpy.full((9, 9, 3), [0, 200, 0], 'uint8'))[0]['label'])"
    )
    assert subprocess.check_output([*python, "-B", "-c", program], text=True) == "class 1\n"


def test_the_bundles_code_suits_python_37(bundle):
    modules = [*bundle.glob("*.py"), *bundle.glob("_code/**/*.py")]
    assert len(modules) > 20 and all(ast.parse(each.read_text(), feature_version=(3, 7)) for each in modules)


def test_run_shows_a_variant_beside_the_float_model(built, bundle, python):
    before = (built / "artifacts/last-run.json").read_bytes()
    text = built.edgekiln("run", "poses", "images/0.jpg")
    assert "0.jpg, by onnx-float32 (host):\n  class " in text and " keypoints " in text
    assert Image.open(built / text.split()[-1]).width > 600
    several = built.edgekiln("run", "poses", "images/1.jpg", "images/0.jpg", "./images/0.jpg", "--json")
    assert [each["image"] for each in json.loads(several.splitlines()[-1])] == ["0.jpg", "1.jpg"]
    shown = json.loads(built.edgekiln("run", "on_host", "images", "--variant", "onnx", "--json").splitlines()[-1])
    assert_alike(
        [each["answers"] for each in shown], predicted(python, bundle, "on_host", sorted(built.root.glob("images/*")))
    )
    assert (built / "artifacts/last-run.json").read_bytes() == before

    for words, message in (
        (("pose", "images/0.jpg"), "Did you mean 'poses'?"),
        (("poses", "gone.jpg"), "gone.jpg does not exist"),
        (("poses", "images/0.jpg", "--variant", "rknn"), "has no variant 'rknn'"),
    ):
        assert message in built.edgekiln("run", *words, ok=False)
