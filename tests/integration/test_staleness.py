"""Exactly which steps run after each kind of change, with the real quantizer and compiler."""

import os
import shutil
from pathlib import Path

import pytest

from kit import models
from kit.project import COLOURS, REPOSITORY, VALIDATING, Project, overwrite_unnoticed
from toolchain.config.loading import parse_project
from toolchain.project_graph import ProjectGraph, schema_parts
from toolchain.sources.environments import BASE
from toolchain.targets.rknn.target import TOOLKITS


def name_of_the_search():
    """Rockchip's has a digest of its scheme and pricing in it."""
    project = parse_project(COLOURS.replace('"onnx"', '"rknn"'), Path(), *schema_parts())
    return next(node.name for node in ProjectGraph(project).graph if node.task.stage == "quantize")


COMPILE = {"compile:onnx:net", "compile:rknn:net:rk3588"}
SEARCH = name_of_the_search()
SEARCHES = {"calibrate:net", "quantize:net", SEARCH}
QUANTIZE = SEARCHES | {"survey:rknn:net:rk3588", "fuse:rknn:net:rk3588"}
INFER = {"infer:onnx:net", "infer:rknn:net:rk3588"}
VALIDATE = {"validate:onnx:net", "validate:rknn:net:rk3588"}
BUNDLE = {"bundle:onnx:int8", "bundle:rknn:rk3588"}
PROBE = {"probe:net"}
DESCRIBE = {"describe:net"}
EXPLAIN = {"explain:net"}
DOUBT = {"doubt:net"}
RKNN_FILE = "artifacts/net/rknn-rk3588/net.rknn"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    project = Project(folder / "project", folder / "store").with_colours()
    project.edit('["onnx"]', '["onnx", "rknn"]').append('[targets.rknn]\nchips = ["rk3588"]\nprecision = "int8"')
    project.doit("build")
    return project


@pytest.fixture
def built(original, tmp_path):
    return original.copy_to(tmp_path)


def assert_nothing_happens(project):
    outcome = project.doit("build")
    assert outcome.having("fresh") == set(outcome.steps) >= COMPILE | BUNDLE
    return outcome


def own_copy_of_edgekiln(project):
    shutil.copytree(REPOSITORY / "toolchain", project / "toolchain")
    project.variables["PYTHONPATH"] = str(project.root)
    assert_nothing_happens(project)


def test_second_build_runs_nothing_and_still_shows_the_results(original):
    assert "rknn-rk3588  passed  top1" in assert_nothing_happens(original).text


def test_build_with_nothing_to_do_imports_nothing_heavy(original):
    process = Project(original.root, original.store)
    process.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in process.doit("build").text.splitlines()}
    assert "pydantic" in imported
    assert imported.isdisjoint({"numpy", "onnx", "PIL", "httpx", "huggingface_hub", "torch", "rknn"})


def test_touching_files(built):
    for path in built.root.rglob("*"):
        os.utime(path)
    assert_nothing_happens(built)


def test_moving_the_project(built, tmp_path):
    assert_nothing_happens(Project(built.root.rename(tmp_path / "moved é here"), built.store))


def test_editing_comments(built):
    own_copy_of_edgekiln(built)
    built.append("# a remark")
    built.edit("def quantize(", "# a remark\ndef quantize(", "toolchain/quantize/workers/quantize.py")
    built.edit('"""The steps that', '"""Those steps that', "toolchain/quantize/workers/quantize.py")
    assert_nothing_happens(built)


def test_new_weights_with_the_same_size_and_mtime_and_then_the_old_ones(built):
    old = (built / "net.onnx").read_bytes()
    artifact = (built / RKNN_FILE).read_bytes()
    overwrite_unnoticed(built / "net.onnx", models.classifier(seed=1).SerializeToString())
    assert "model file net.onnx changed" in built.edgekiln("why")
    outcome = built.doit("build")
    changed = {"identify:net", "import:net", "reference:net:val"} | QUANTIZE | COMPILE | INFER | VALIDATE | BUNDLE
    changed |= DOUBT | PROBE | DESCRIBE | EXPLAIN | {"decoding:net"}
    assert outcome.built == changed
    assert (built / RKNN_FILE).read_bytes() != artifact

    overwrite_unnoticed(built / "net.onnx", old)
    outcome = built.doit("build")
    assert (outcome.built, outcome.having("restored")) == (set(), changed)
    assert (built / RKNN_FILE).read_bytes() == artifact


def test_one_calibration_image_with_the_same_size_and_mtime(built):
    data = (built / "cal/04.bmp").read_bytes()
    overwrite_unnoticed(built / "cal/04.bmp", data[:54] + b"\xff" * (len(data) - 54))
    outcome = built.doit("build")
    changed = {"data:cal", "overlap:net", "samples:net:cal"} | QUANTIZE | COMPILE | INFER | VALIDATE | BUNDLE
    assert outcome.built == changed | PROBE | DESCRIBE | EXPLAIN
    assert outcome.steps["compile:rknn:net:rk3588"]["reason"] == "image file 04.bmp changed"


def test_one_validation_image_compiles_nothing(built):
    overwrite_unnoticed(built / "val/03.bmp", (built / "val/06.bmp").read_bytes())
    expected = {"data:val", "labels:net:val", "overlap:net", "samples:net:val", "reference:net:val"} | INFER | VALIDATE
    assert built.doit("build").built == expected | {"decoding:net"} | DOUBT | DESCRIBE | EXPLAIN | BUNDLE


def test_same_pixels_in_other_bytes_wake_nothing_downstream(built):
    data = (built / "cal/03.bmp").read_bytes()
    overwrite_unnoticed(built / "cal/03.bmp", data[:6] + b"\1" + data[7:])  # a reserved header field
    assert built.doit("build").built == {"data:cal", "overlap:net", "samples:net:cal"} | DESCRIBE | BUNDLE


def test_adding_a_chip_and_removing_it(built):
    built.edit('["rk3588"]', '["rk3588", "rk3566"]')
    stages = {f"{stage}:rknn:net:rk3566" for stage in ("fuse", "compile", "infer", "validate")}
    steps = built.doit("build").built
    (search,) = (task for task in steps if task.startswith("quantize:"))  # its NPU has other prices
    assert steps - {"survey:rknn:net:rk3566"} == stages | {search, "bundle:rknn:rk3566"} | EXPLAIN

    built.edit(', "rk3566"', "")
    assert built.doit("build").built == set()
    assert not list((built / "artifacts").glob("[nr]*/*rk3566*"))
    assert ("net", "rknn-rk3566") not in built.results()


def test_changing_the_gate_runs_no_model(built):
    built.append("[models.net.gate]\nmax_drop = 0.03")
    assert built.doit("build").built == VALIDATE | DESCRIBE | BUNDLE


def test_changing_a_label_runs_no_model(built):
    built.edit("00.bmp,0", "00.bmp,1", "labels.csv")
    assert built.doit("build").built == {"labels:net:val"} | DOUBT | VALIDATE | DESCRIBE | EXPLAIN | BUNDLE
    assert built.results()["net", "onnx-int8"]["value"] == pytest.approx(1 - 1 / VALIDATING, abs=1e-5)


def test_changing_a_lock(built, tmp_path):
    own_copy_of_edgekiln(built)
    (tmp_path / "envs").mkdir()
    for kept in (BASE, TOOLKITS["2.3.2"]):
        (tmp_path / "envs" / kept.folder.name).symlink_to(kept.folder)
    built.variables["EDGEKILN_ENVS"] = str(tmp_path / "envs")
    lock = built / "toolchain/quantize/locks/neural-compressor.txt"
    lock.write_text(lock.read_text() + "# resolved again\n")
    outcome = built.doit("build")
    assert outcome.built == SEARCHES | BUNDLE  # whose provenance names the lock
    assert outcome.steps["quantize:net"]["reason"] == "the toolchain changed"
    assert "Installing the neural-compressor toolchain" in outcome.text


def test_changing_code_that_a_worker_imports(built):
    own_copy_of_edgekiln(built)
    built.edit("TITLE = ", "UNUSED = 1\nTITLE = ", "toolchain/targets/rknn/workers/layers.py")
    outcome = built.doit("build")
    assert outcome.built == {f"{stage}:rknn:net:rk3588" for stage in ("fuse", "compile", "infer")}
    reason = outcome.steps["compile:rknn:net:rk3588"]["reason"]
    assert reason == "code in toolchain/targets/rknn/workers/layers.py changed"


def test_changing_another_tasks_metric_runs_nothing(built):
    own_copy_of_edgekiln(built)
    built.edit("NEAR_CHANCE = 0.02", "NEAR_CHANCE = 0.03", "toolchain/kinds/detection/workers/metric.py")
    assert_nothing_happens(built)


def test_changing_its_own_tasks_metric_only_scores_again(built):
    own_copy_of_edgekiln(built)
    metric = "toolchain/kinds/classification/workers/metric.py"
    outcome = built.edit("SAME_CONFIDENCE = 0.8", "SAME_CONFIDENCE = 0.7", metric).doit("build")
    assert VALIDATE <= outcome.built <= DOUBT | VALIDATE | EXPLAIN | BUNDLE
    assert {outcome.steps[task]["reason"] for task in VALIDATE} == {f"code in {metric} changed"}


def test_damaged_and_deleted_artifacts_come_back(built):
    good = (built / RKNN_FILE).read_bytes()
    overwrite_unnoticed(built / RKNN_FILE, good[::-1])
    (built / "artifacts/release/colours-1.0-onnx-int8.tar.gz").unlink()
    outcome = built.doit("build")
    assert (outcome.built, outcome.having("restored")) == (set(), {"compile:rknn:net:rk3588", "bundle:onnx:int8"})
    assert (built / RKNN_FILE).read_bytes() == good

    shutil.rmtree(built / "artifacts")
    outcome = built.doit("build")
    assert outcome.having("restored") == set(outcome.steps)
    assert len(built.bundles()) == 2


def test_a_damaged_store_is_not_believed(built):
    good = (built / "artifacts/net/onnx-int8/net.onnx").read_bytes()
    (blob,) = (path for path in built.store.rglob("blobs/*/*") if path.read_bytes() == good)
    blob.chmod(0o644)
    overwrite_unnoticed(blob, good[::-1])
    assert built.doit("build").built <= SEARCHES | {"compile:onnx:net"}
    assert blob.read_bytes() == good


def test_a_narrow_run_drops_figures_and_files_that_it_has_overtaken(built):
    built.doit("validate:onnx")
    assert len(built.results()) == 2
    models.save(models.classifier(seed=2), built / "net.onnx")
    built.doit("validate:onnx")
    assert list(built.results()) == [("net", "onnx-int8")]
    assert not (built / RKNN_FILE).exists()
    assert built.bundles() == []


def test_selecting_tasks(built):
    for selection in ("validate:rknn", "validate:rknn:net", "validate:rknn:*:rk3588"):
        assert {task for task in built.doit(selection).steps if task in VALIDATE | BUNDLE} == {
            "validate:rknn:net:rk3588"
        }
    assert built.doit("-n", "2", "validate:*:net").steps.keys() >= VALIDATE
    assert "quantize:net" in built.doit("quantize").steps
    assert "import:net" not in built.doit("fetch").steps
    assert "Did you mean 'validate:rknn'?" in built.doit("validate:rkn", ok=False).text
    assert "No task matches" in built.doit("compile", "validate:*:absent", ok=False).text
    listed = [line.split()[0] for line in built.doit("list").text.splitlines()]
    assert listed == sorted(
        [
            "bench",
            "build",
            "bundle",
            "explain",
            "fetch",
            "quantize",
            *(f"{a}{b}" for a in ("compile", "validate") for b in ("", ":onnx", ":rknn")),
        ]
    )


def test_clean_removes_only_what_was_built(built):
    built.write("artifacts/net/notes.txt", "mine")
    built.doit("clean", "--dry-run")
    assert (built / RKNN_FILE).exists()
    built.doit("clean")
    assert [path.name for path in (built / "artifacts").glob("[nr]*/*")] == ["notes.txt"]
    assert built.doit("build").having("restored") == COMPILE | BUNDLE


def test_pruning_the_store(built):
    assert "Freed 0.0 MB" in built.edgekiln("cache", "prune")
    assert "nothing would run" in built.edgekiln("why")
    assert "Store: 0 results, 0.0 MB" in built.edgekiln("cache", "prune", "--max-size", "0")
    assert "its stored result is missing" in built.edgekiln("why", "validate:rknn")
    assert (built / RKNN_FILE).exists()
