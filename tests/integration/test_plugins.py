"""The plugins that the docs spell out, installed as packages outside the repository and found by entry point."""

import json
import re
import shutil
import subprocess
import sys
from functools import cache

import jsonschema
import numpy as np
import onnx
import pytest
from onnx import TensorProto

from kit import models
from kit.bundles import laid_out, manifest_of, members
from kit.plugins import TARGET_PAGE, TASK_PAGE, VENDOR_PAGE, files_of, install
from kit.project import REPOSITORY, Project, colour_image, python_of
from toolchain.sources.environments import BASE

RELEASED_DODO = """\
from toolchain.tasks import DOIT_CONFIG, task_edgekiln

__all__ = ["DOIT_CONFIG", "task_edgekiln"]
"""
BUNDLE = "colours-1.0-ort"
WORKERS = "../site/edgekiln_ort/workers.py"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, plain_build):
    """One store, so that a model is quantized once, and one installation of each page."""
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copytree(plain_build.store, folder / "store")
    return folder / "store", cache(lambda page: install(files_of(page), folder / page.stem))


@pytest.fixture
def using(shared, tmp_path):
    """Gives an empty project, with its own copy of a page's package in ../site."""
    store, installed = shared

    def make(page):
        project = Project(tmp_path / "project", store).write("dodo.py", RELEASED_DODO)
        project.variables["PYTHONPATH"] = str(shutil.copytree(installed(page), tmp_path / "site"))
        return project

    return make


def for_ort(project):
    return project.with_colours().edit('["onnx"]', '["ort"]')


def read(path):
    return json.loads(path.read_text())


def assert_fits_the_schemas(project, **written):
    for name, value in (written | {"report": read(project / "artifacts/report.json")}).items():
        validator = jsonschema.Draft202012Validator(read(REPOSITORY / f"docs/{name}.schema.json"))
        validator.validate(value)
        assert not validator.is_valid(dict.fromkeys(value, 0.5))


def assert_proves_itself(project, folder):
    script = laid_out(members(project, BUNDLE), folder) / "selftest.py"
    done = subprocess.run([sys.executable, "-I", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_target_builds_passes_its_gate_and_proves_itself(using, tmp_path):
    project = for_ort(using(TARGET_PAGE)).append("[targets.ort]\nfuze = false")
    assert "Did you mean 'fuse'" in project.doit("build", ok=False).text
    project.edit("fuze", "fuse").doit("build")
    result = project.results()["net", "ort"]
    assert (result["status"], result["value"], result["files"]) == ("passed", 1, ["net/ort/model.ort"])
    assert (result["precision"], result["evidence"]) == ("int8", "host")
    assert (project / "artifacts/net/ort/model.ort").read_bytes()[4:8] == b"ORTM"
    assert_proves_itself(project, tmp_path / "bundle")
    artifact = read(project.stored("compile:ort:net", "artifact.json"))
    assert_fits_the_schemas(project, artifact=artifact, manifest=manifest_of(project, BUNDLE))

    again = project.doit("build")
    assert "compile:ort:net" in again.steps and not again.built

    edited = project.edit("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", WORKERS).doit("compile")
    assert edited.built == {"compile:ort:net"}
    assert "edgekiln_ort/workers.py changed" in edited.steps["compile:ort:net"]["reason"]


def test_one_change_gives_16_bit_activations(using, tmp_path):
    project = for_ort(using(TARGET_PAGE))
    outcome = project.edit("activation_bits=8", "activation_bits=16", "../site/edgekiln_ort/target.py").doit("build")
    (task,) = (task for task in outcome.steps if task.startswith("quantize:"))
    model = onnx.load_model_from_string(project.stored(task, "point1.model.onnx").read_bytes())
    types = {each.name: each.data_type for each in model.graph.initializer}
    activations = {types[node.input[2]] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    assert activations and activations <= {TensorProto.INT16, TensorProto.UINT16}
    made_by = {node.output[0]: node for node in model.graph.node}
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert [types[made_by[node.input[0]].input[2]] in activations for node in layers] == [True] * 3
    assert {types[made_by[node.input[1]].input[0]] for node in layers} == {TensorProto.INT8}
    assert next(each.version for each in model.opset_import if not each.domain) >= 21

    result = project.results()["net", "ort"]
    assert (result["status"], result["precision"], result["float_mac_share"]) == ("passed", "int16", 0)
    assert manifest_of(project, BUNDLE)["models"][0]["precision"] == "int16"
    assert_proves_itself(project, tmp_path / "bundle")


def test_its_cost_model_prices_the_front(using):
    project = for_ort(using(TARGET_PAGE))
    (pricing,) = re.findall(
        r"```python\n(from toolchain.plugin import Pricing.*?)```", TARGET_PAGE.read_text(), re.DOTALL
    )
    target = "../site/edgekiln_ort/target.py"
    project.edit("SCHEME = ", f"{pricing}SCHEME = ", target).edit(
        "SCHEME, all_int8", "SCHEME, pricing=PRICING, all_int8", target
    )
    project.doit("validate")
    result = project.results()["net", "ort"]
    (point,) = (each for each in result["front"]["points"] if each["name"] == result["point"])
    values = 5 * 8 * 32 * 32 + 8 + 8 + 3
    assert (result["front"]["unit"], point["cost"]) == ("ms", pytest.approx(values * 2e-6, rel=0.01))


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("float_mac_share=", "float_mac_shar=", "float_mac_shar"),
        ("file=", 'extra={"unrunable": "No board takes it."}, file=', "unrunable"),
    ],
    ids=["record", "record's extra"],
)
def test_a_misspelt_field_of_the_artifact_is_named_and_passes_no_gate(using, old, new, field):
    project = for_ort(using(TARGET_PAGE)).edit(old, new, WORKERS)
    assert re.search(rf"[`']{field}[`']", project.doit("build", ok=False).text)
    result = project.results()["net", "ort"]
    assert result["status"] == "failed" and field in result["reason"]
    assert not project.bundles()
    assert_fits_the_schemas(project)


def test_all_that_the_target_pages_closing_table_names_works(using, tmp_path):
    project = using(VENDOR_PAGE).with_colours().edit('["onnx"]', '["vendor"]\ngate.allow_unmeasured = true')
    net = (project / "models.toml").read_text().partition("[models.net]")
    project.append("".join(net[1:]).replace("models.net", "models.twin"))
    project.append('[targets.vendor]\ngroups = ["net", "twin"]\nrefuse = true')
    project.variables["EDGEKILN_PYTHON_VENDOR_SDK"] = str(python_of(BASE))
    missing = project.doit("build", ok=False).text
    assert "vendorc is not on PATH" in missing and "Ask the vendor for it." in missing

    compiler = tmp_path / "vendorc"
    compiler.write_text('#!/bin/sh\nif [ "$1" = --version ]; then echo 4.2; else echo VENDOR "$@"; fi\n')
    compiler.chmod(0o755)
    refused = project.append(f'compiler = "{compiler}"').doit("build", ok=False).text
    assert "The chip is full." in refused and "Use a smaller model." in refused

    outcome = project.edit("refuse = true", "").doit("build")
    assert "cocompile:vendor:net,twin" in outcome.built and "is a preview" in outcome.text
    assert not any(task.startswith("quantize:") for task in outcome.steps)
    for name in ("net", "twin"):
        result = project.results()[name, "vendor"]
        assert (result["status"], result["note"]) == ("unmeasured", "Only the vendor's board runs it.")
    manifest = manifest_of(project, "colours-1.0-vendor")
    models = manifest["models"]
    assert [(each["runtime"]["version"], each["source_bytes"] > 0) for each in models] == [("4.2", True)] * 2
    assert_fits_the_schemas(project, manifest=manifest)

    assert project.inspect("artifacts/twin/vendor/model.bin") == {"format": "vendor", "holds": ["net", "twin"]}
    assert "vendor-sdk" in project.attempt("doctor", program="edgekiln").text


def redness():
    """Gives 100 times the mean of the red channel."""
    nodes = [
        ("Conv", "image pick", "red"),
        ("GlobalAveragePool", "red", "pooled"),
        ("Flatten", "pooled", "flat"),
        ("Gemm", "flat sum offset", "age"),
    ]
    pick = np.eye(4, 3).reshape(4, 3, 1, 1)
    constants = {"pick": pick, "sum": 100 * np.eye(4, 1), "offset": np.zeros(1)}
    return models.graph(nodes, {"image": [1, 3, 32, 32]}, {"age": [1, 1]}, constants)


@pytest.fixture
def ages(using):
    """The task page's own models.toml, with the files that it names."""
    project = using(TASK_PAGE)
    rows = []
    models.save(redness(), project / "age.onnx")
    for folder, first in (("other-faces", 0), ("faces", 100)):
        (project / folder).mkdir()
        for number in range(30):
            image = colour_image(number % 2, first + number)
            image.save(project / folder / f"{number:03}.bmp")
            if folder == "faces":
                rows.append(f"{number:03}.bmp,{np.asarray(image)[..., 0].mean() / 2.55 + number % 3 - 1:.1f}\n")
    (settings,) = re.findall(r"```toml\n(\[datasets.*?)```", TASK_PAGE.read_text(), re.DOTALL)
    return project.write("ages.csv", "".join(rows)).write("models.toml", settings)


def test_a_tasks_scores_reach_the_report_and_its_metric_is_no_part_of_quantizing(ages):
    first = ages.doit("build")
    result = ages.results()["age", "onnx-int8"]
    assert (result["status"], result["metric"], result["samples"]) == ("passed", "r2", 30)
    assert 0.99 < result["reference"] < 1 and result["value"] == pytest.approx(result["reference"], abs=0.005)
    assert result["details"]["mean_error"]["reference"] == pytest.approx(2 / 3, abs=0.1)  # the labels' own noise
    checks = {each["name"]: each["passed"] for each in result["checks"]}
    assert checks == dict.fromkeys(("answers that stay near", "output age, scale", "output age, values"), True)
    (bundle,) = ages.bundles()
    manifest = manifest_of(ages, bundle.removesuffix(".tar.gz"))
    assert manifest["models"][0]["task"] == "regression"
    (compiled,) = (task for task in first.steps if task.startswith("compile:"))
    assert_fits_the_schemas(ages, artifact=read(ages.stored(compiled, "artifact.json")), manifest=manifest)

    again = ages.edit('"mean_error"', '"mae"', "../site/edgekiln_regression/metric.py").doit("build")
    stages = {task.partition(":")[0] for task in again.built}
    assert "quantize:age" in again.steps and "validate" in stages
    assert stages.isdisjoint({"import", "quantize", "compile", "infer"})
    assert ages.results()["age", "onnx-int8"]["details"]["mae"] == result["details"]["mean_error"]


def test_a_tasks_gate_fails_a_model_that_calibration_spoiled(ages):
    for path in (ages / "other-faces").iterdir():
        colour_image(1, int(path.stem)).point(lambda value: value // 4).save(path)
    text = ages.doit("build", ok=False).text
    result = ages.results()["age", "onnx-int8"]
    assert (result["status"], result["accuracy"]) == ("failed", "lost")
    assert result["reference"] > 0.99 > 0.5 > result["value"]
    assert "answers that stay near" in text and not ages.bundles()


def test_a_tasks_doubt_and_its_readers_refusal_stop_a_release(ages):
    labels = (ages / "ages.csv").read_text()
    ages.write("ages.csv", re.sub(r"(?<=005.bmp,).*", "old", labels))
    assert "labels 005.bmp as 'old'" in ages.doit("build", ok=False).text

    ages.write("ages.csv", labels.replace(",", ",-"))
    assert "no better than the labels' mean" in ages.doit("build", ok=False).text
    assert ages.results()["age", "onnx-int8"]["status"] == "failed" and not ages.bundles()
