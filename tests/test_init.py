import tomllib

import pytest

from kit import models
from kit.project import REPOSITORY
from toolchain.cli.guesses import guess_task

LOADER = """\
import numpy as np
from helpers.scaling import FACTOR

def load(path):
    return np.loadtxt(path) * FACTOR

def decode(outputs, width, height):
    return -outputs["y"]
"""


def test_from_a_model_and_a_folder_to_a_bundle(colours):
    models.save(models.classifier(("n", 3, "h", "w")), colours / 'my "net".v2.onnx')
    before = (colours / "models.toml").read_text()
    assert "already exists" in colours.edgekiln("init", "net.onnx", "--images", "cal", ok=False)
    assert (colours / "models.toml").read_text() == before
    for name in ("models.toml", "dodo.py"):
        (colours / name).unlink()

    text = colours.edgekiln("init", 'my "net".v2.onnx', "--images", "cal")
    assert [line.split()[0] for line in text.splitlines() if "GUESS" in line] == ["task", "size", "preset"]
    assert tomllib.loads((colours / "models.toml").read_text())["models"]["my_net"]["task"] == "classification"
    assert (colours / "dodo.py").read_text() == (REPOSITORY / "dodo.py").read_text()
    assert "import:my_net" in colours.doit("build").steps
    result = colours.results()["my_net", "onnx-int8"]
    assert (result["status"], result["metric"], result["samples"]) == ("passed", "agreement", 5)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 8400, 85], ("detection", "yolox")),
        ([1, 25200, 85], ("detection", "yolov5")),
        ([1, 84, 8400], ("detection", "yolov8")),
        ([1, 21, 160, 160], ("segmentation", None)),
        ([1, 17, 3], ("generic", None)),
    ],
)
def test_guesses(shape, expected):
    assert guess_task({"inputs": [{"shape": [1, 3, 640, 640]}], "outputs": [{"shape": shape}]}) == expected


def test_own_loader_and_decoder_and_their_imports_are_in_the_key(project):
    models.save(
        models.graph([("MatMul", "x w", "y")], {"x": [1, 2]}, {"y": [1, 2]}, {"w": [[1.0, 0], [0, 1]]}),
        project / "m.onnx",
    )
    for number in range(12):
        project.write(f"signals/{number % 2}/{number}.dat", f"{number % 2} 0.5")
    project.write("own.py", LOADER).write("helpers/scaling.py", "FACTOR = 1")
    dataset = '[datasets.d]\nsource = "signals"\nlabels = "signals"\nloader = "own:load"\n'
    model = '[models.m]\nsource = "m.onnx"\ncalibration = "d"\ntask = "classification"\ndecoder = "own:decode"'
    project.write("models.toml", dataset + model).doit("build")
    assert project.results()["m", "onnx-int8"]["value"] == 1

    outcome = project.write("helpers/scaling.py", "FACTOR = -1").doit("build", ok=False)
    assert outcome.steps["data:d"]["reason"] == "code file helpers/scaling.py changed"
    assert project.results()["m", "onnx-int8"]["value"] == 0
