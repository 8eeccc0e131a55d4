"""A user's first project: `edgekiln init`, the schema, their own code, and bad input, which is refused early."""

import re
import shutil
import tomllib

import jsonschema
import numpy as np
import pytest

from kit import models
from kit.project import COLOURS, REPOSITORY, VALIDATING, colour_image
from toolchain.cli.reference import json_schema

NEARLY_FULL = "import shutil, types\nshutil.disk_usage = lambda _: types.SimpleNamespace(free=50 * 10**6)\n"
LOADER = """\
import numpy as np
from helpers.scaling import FACTOR

def load(path):
    return np.loadtxt(path) * FACTOR

def decode(outputs, width, height):
    return -outputs["y"]
"""


def test_from_a_model_and_a_folder_to_a_bundle(colours):
    models.save(models.classifier(("n", 3, "h", "w")), colours / 'my "net"\x7f.v2.onnx')
    before = (colours / "models.toml").read_text()
    assert "already exists" in colours.edgekiln("init", "net.onnx", "--images", "cal", ok=False)
    assert (colours / "models.toml").read_text() == before
    for name in ("models.toml", "dodo.py"):
        (colours / name).unlink()

    for number in range(12, 32):
        colour_image(number % 3, number).save(colours / f"cal/{number}.bmp")
    text = colours.edgekiln("init", 'my "net"\x7f.v2.onnx', "--images", "cal")
    guesses = [line.split()[0] for line in text.splitlines() if "GUESS" in line]
    assert guesses == ["task", "size", "color", "resize", "scale", "mean", "std"]
    assert tomllib.loads((colours / "models.toml").read_text())["models"]["my_net"]["task"] == "classification"
    assert (colours / "dodo.py").read_text() == (REPOSITORY / "dodo.py").read_text()
    assert "import:my_net" in colours.doit("build").steps
    result = colours.results()["my_net", "onnx-int8"]
    assert (result["status"], result["metric"], result["samples"]) == ("passed", "agreement", 16)


def test_labels_decide_the_colour_order_of_a_model_that_joins_a_project(colours, plain_build):
    colours.warmed_by(plain_build)
    colours.write("reversed.csv", "".join(f"{number:02}.bmp,{2 - number % 3}\n" for number in range(12)))
    before = (colours / "models.toml").read_text()
    text = colours.edgekiln("init", "net.onnx", "--data", "cal", "--labels", "reversed.csv", "--name", "second")
    assert re.search(r"color +bgr +your images +bgr 1.000, rgb 0\.", text)
    after = (colours / "models.toml").read_text()
    assert after.startswith(before) and tomllib.loads(after)["models"]["second"]["input"]["color"] == "bgr"


def test_a_model_that_is_not_understood_keeps_its_labels_and_does_not_build(colours):
    weights = {"w": np.ones((5, 3, 1, 1)), "shape": np.array([1, 40, 128])}
    nodes = [("Conv", "image w", "map"), ("Reshape", "map shape", "odd")]
    models.save(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"odd": [1, 40, 128]}, weights), colours / "odd.onnx")
    for number in range(12):
        colours.write(f"boxes/{number:02}.txt", "0 0.5 0.5 0.4 0.4\n")
    text = colours.edgekiln("init", "odd.onnx", "--data", "cal", "--labels", "boxes")
    assert "does not know how to read odd" in text and "odd [1, 40, 128]" in text
    written = tomllib.loads((colours / "models.toml").read_text())
    model = written["models"]["odd"]
    assert (model["task"], model["decoder"]) == ("detection", "decode_odd:decode")
    assert written["datasets"][model["calibration"]] == {"source": "cal", "labels": "boxes"}
    assert "`decode` is not written yet" in colours.doit("validate:onnx:odd", ok=False).text


def written_by_init(project, *arguments):
    (project / "models.toml").unlink()
    project.edgekiln("init", *arguments)
    return tomllib.loads((project / "models.toml").read_text())


def test_labels_that_come_with_the_images_stay_though_the_task_reads_none(colours):
    colours.write("cal/labels/00.txt", "0 0.5 0.5\n")
    written = written_by_init(colours, "net.onnx", "--data", "cal", "--task", "generic")
    assert written["datasets"]["samples"] == {"source": "cal", "labels": "cal", "use_labels": False}


def test_labels_of_the_validation_set_alone_are_kept(colours):
    (colours / "cal").rename(colours / "train")
    (colours / "labels.csv").rename(colours / "val/labels.csv")
    written = written_by_init(colours, "net.onnx", "--data", ".")
    assert written["datasets"] == {"train": {"source": "./train"}, "val": {"source": "./val", "labels": "./val"}}


def test_wide_photographs_are_not_taken_for_lines_of_text(colours):
    shapes = {"image": [1, 3, "h", "w"]}, {"map": [1, 5, "h", "w"]}
    models.save(models.graph([("Conv", "image w", "map")], *shapes, {"w": np.ones((5, 3, 1, 1))}), colours / "m.onnx")
    for number in range(12):
        colour_image(number % 3, number, size=(120, 36)).save(colours / f"cal/{number:02}.bmp")
    written = written_by_init(colours, "m.onnx", "--data", "cal")
    assert written["models"]["m"]["input"]["size"] == {"width": 128, "height": 128}


def test_open_shapes_are_learnt_from_arrays(project):
    models.save(models.graph([("Relu", "x", "y")], {"x": ["n", "length"]}, {"y": ["n", "length"]}), project / "m.onnx")
    np.save(project / "rows.npy", np.random.default_rng(0).normal(size=(20, 32)).astype(np.float32))
    project.edgekiln("init", "m.onnx", "--data", "rows.npy")
    assert "shapes = { x = [1, 32] }  # as your samples have them" in (project / "models.toml").read_text()


def test_a_variant_that_needs_no_calibration_prepares_no_samples_for_it(colours):
    built = colours.append('[targets.onnx]\nprecision = "float32"').doit("build").built
    assert {each for each in built if each.startswith("samples")} == {"samples:net:val"} and colours.bundles()


def test_a_build_that_would_fill_the_disk_runs_no_model(colours, plain_build):
    colours.warmed_by(plain_build)
    colours.write("dodo.py", NEARLY_FULL + (colours / "dodo.py").read_text())
    nodes = [("Resize", "image none scales", "y")]
    scales = {"none": np.zeros(0), "scales": np.array([1.0, 1, 16, 16])}
    models.save(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 3, 512, 512]}, scales), colours / "net.onnx")
    outcome = (
        colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "").doit("validate", ok=False)
    )
    needed = 2 * VALIDATING * 3 * 512 * 512 * 4 / 10**6  # the float model's outputs, and the variant's
    assert f"variants needs about {needed:.0f} MB" in outcome.steps["reference:net:val"]["reason"]


def test_own_loader_and_decoder_and_their_imports_are_in_the_key(project):
    models.save(
        models.graph([("MatMul", "x w", "y")], {"x": [1, 2]}, {"y": [1, 2]}, {"w": [[1.0, 0], [0, 1]]}),
        project / "m.onnx",
    )
    for number in range(60):
        project.write(f"signals/{number % 2}/{number}.dat", f"{number % 2} {0.4 + number / 300}")
    project.write("own.py", LOADER).write("helpers/scaling.py", "FACTOR = 1")
    dataset = '[datasets.d]\nsource = "signals"\nlabels = "signals"\nloader = "own:load"\n'
    model = '[models.m]\nsource = "m.onnx"\ncalibration = "d"\ntask = "classification"\ndecoder = "own:decode"'
    project.write("models.toml", dataset + model).doit("build")
    assert project.results()["m", "onnx-int8"]["value"] == 1

    outcome = project.write("helpers/scaling.py", "FACTOR = -1").doit("build", ok=False)
    assert outcome.steps["data:d"]["reason"] == "code file helpers/scaling.py changed"
    assert project.results()["m", "onnx-int8"]["value"] == 0


def test_the_schema_agrees_with_the_loader():
    validator = jsonschema.Draft202012Validator(json_schema())
    for path in (REPOSITORY / "models.toml", *REPOSITORY.glob("examples/*/models.toml")):
        validator.validate(tomllib.loads(path.read_text()))
    validator.validate(tomllib.loads(COLOURS + "mean = 0.5\nstd = [1, 2, 3]"))
    for wrong in ("colour = 1", "std = -1", "[models.net.gate]\nmax_drop = -1", "[targets.rknn]\nchips = ['rk1']"):
        assert not validator.is_valid(tomllib.loads(COLOURS + wrong)), wrong


def spoil_image(project):
    data = (project / "val/04.bmp").read_bytes()
    (project / "val/04.bmp").write_bytes(data[: len(data) // 2])


def empty_folder(project):
    shutil.rmtree(project / "cal")
    project.write("cal/Thumbs.db", "litter")


FAULTS = {
    "Wrong checksum: net.onnx has SHA-256": lambda p: p.edit("task =", f'sha256 = "{"0" * 64}"\ntask ='),
    "unknown key 'calibraton' in [models.net]. Did you mean 'calibration'?": lambda p: p.edit(
        "calibration", "calibraton"
    ),
    "unknown chip 'rk3589'. Did you mean 'rk3588'?": lambda p: p.append('[targets.rknn]\nchips = ["rk3589"]'),
    "The dataset 'cal' (cal) holds no images,": empty_folder,
    "val/04.bmp is not a readable image": spoil_image,
    "crops would make over 100,000 samples": lambda p: p.edit('source = "cal"', 'source = "cal"\ncrops = 100000000'),
    "cal does not exist": lambda p: shutil.rmtree(p / "cal"),
    "The model net.onnx does not exist": lambda p: (p / "net.onnx").unlink(),
    "net.onnx is a Git LFS pointer": lambda p: p.write("net.onnx", "version https://git-lfs.github.com/spec/v1\n"),
    "labels.csv gives no label for 05.bmp": lambda p: p.edit("05.bmp,2\n", "", "labels.csv"),
    "are inside its `source`, so they count as images": lambda p: p.edit("labels.csv", "val").edit(
        "classification", "segmentation"
    ),
    "there is no own.py beside it": lambda p: p.edit("task =", 'metric = "own:score"\ntask ='),
}


@pytest.mark.parametrize("message", FAULTS)
def test_refused_before_heavy_work(colours, tmp_path, message):
    colours.variables["EDGEKILN_ENVS"] = str(tmp_path / "envs")
    colours.edit('["onnx"]', '["onnx", "rknn"]')
    FAULTS[message](colours)
    outcome = colours.doit("build", ok=False)
    assert outcome.text.count(message) == 1, outcome.text
    assert len(outcome.having("failed")) == 1
    assert not (tmp_path / "envs").exists()


def test_the_projects_files_do_not_replace_the_builds_own_modules(colours):
    for name in ("toolchain", "statistics", "tomllib"):
        colours.write(f"{name}.py", "raise SystemExit('the wrong module')")
    assert "validate" in colours.doit("list").text
