"""The real rknn-toolkit2, with each of its options."""

import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

from kit import models
from kit.project import Project
from toolchain.errors import BuildError
from toolchain.targets.rknn.header import describe


@pytest.fixture
def project(project):
    project.with_colours().edit('["onnx"]', '["rknn"]')
    return project.append("mean = [0.1, 0.3, 0.2]\nstd = 0.5\n[targets.rknn]")


INT8 = 'precision = "int8"'  # or float16 might be released


@pytest.mark.parametrize(
    "options",
    [
        'quantizer = "normal"',
        'quantizer = "kl"',
        'quantizer = "mmse"',
        'precision = "float16"',
        f'toolkit = "2.5.0"\n{INT8}',
    ],
)
def test_options(project, options):
    outcome = project.append(options).doit("build")
    result = project.results()["net", "rknn-rk3588"]
    assert (result["value"], result["evidence"]) == (1, "simulator")
    assert result["float_mac_share"] == ("float16" in options)
    assert ("calibrate:net" in outcome.steps) == ("toolkit" in options)
    assert describe(project / "artifacts/net/rknn-rk3588/net.rknn")["toolkit"] == (
        "2.5.0" if "toolkit" in options else "2.3.2"
    )
    assert (
        "RKNN:" not in outcome.text and "RKNN:" in (project / "artifacts/logs/compile/rknn/net/rk3588.log").read_text()
    )


def test_one_calibration_serves_every_chip(project):
    outcome = project.append('chips = ["rk3576", "rk3566", "rv1106"]').append(INT8).doit("-n", "2", "build")
    assert [task for task in outcome.steps if task.startswith("calibrate")] == ["calibrate:net"]
    for chip in ("rk3576", "rv1106"):
        compiled = project / f"artifacts/net/rknn-{chip}/net.rknn"
        assert describe(compiled)["chips"] == [chip]
        with tarfile.open(project / f"artifacts/release/colours-1.0-rknn-{chip}.tar.gz") as tar:
            (spec,) = json.load(tar.extractfile(tar.next()))["models"][0]["inputs"]
        assert (spec["shape"], spec["dtype"], spec["layout"], spec["normalization"]["baked_in"]) == (
            [1, 32, 32, 3],
            "uint8",
            "NHWC",
            True,
        )

    compiled.write_bytes(compiled.read_bytes()[:-50])
    with pytest.raises(BuildError, match="damaged RKNN file"):
        describe(compiled)


def test_twin_chips_are_fused_and_simulated_once(project):
    outcome = project.append('chips = ["rk3568", "rk3566"]').append(INT8).doit("validate")
    for stage in ("fuse", "infer"):
        statuses = [outcome.steps[f"{stage}:rknn:net:{chip}"]["status"] for chip in ("rk3568", "rk3566")]
        assert sorted(statuses) == ["built", "restored"]
    files = [project / f"artifacts/net/rknn-{chip}/net.rknn" for chip in ("rk3568", "rk3566")]
    assert [chip.encode() in file.read_bytes() for chip, file in zip(("rk3568", "rk3566"), files, strict=True)] == [
        True
    ] * 2


def test_a_cold_build_in_another_folder_gives_the_same_bytes(project, tmp_path):
    project.append('chips = ["rk3588", "rv1106"]').append(INT8)
    twin = Project(shutil.copytree(project.root, tmp_path / ("far" * 30)), tmp_path / ("away" * 50))
    project.without_replays().doit("-n", "1", "compile")
    twin.cold().with_hashes_of(project).doit("-n", "2", "compile")
    # Where addresses must stay random, one of the C library's reaches the header of an rv1106 file.
    fixed = subprocess.run(["setarch", "-R", "true"]).returncode == 0
    for chip in ("rk3588", "rv1106") if fixed else ("rk3588",):
        name = f"artifacts/net/rknn-{chip}/net.rknn"
        assert (project / name).read_bytes() == (twin / name).read_bytes()


def test_several_inputs_that_are_not_images(project):
    random = np.random.default_rng(0)
    nodes = [("Gemm", "a w", "p"), ("Conv", "b k", "c"), ("Flatten", "c", "f"), ("Add", "p f", "y")]
    constants = {"w": random.normal(size=(6, 8)), "k": random.normal(size=(8, 2, 4, 5))}
    models.save(models.graph(nodes, {"a": [1, 6], "b": [1, 2, 4, 5]}, {"y": [1, 8]}, constants), project / "net.onnx")
    np.savez(project / "d.npz", a=random.uniform(-1, 1, (90, 6)), b=random.uniform(-1, 1, (90, 2, 4, 5)))
    project.write(
        "models.toml",
        '[datasets.d]\nsource = "d.npz"\n[models.net]\nsource = "net.onnx"\ncalibration = "d"\ntargets = ["rknn"]',
    )
    project.doit("build")
    assert project.results()["net", "rknn-rk3588"]["value"] > 0.95


def test_the_toolkits_own_error_is_shown_and_nothing_is_published(project):
    nodes = [("NonZero", "image", "where"), ("Cast", "where", "logits", {"to": 1})]
    models.save(models.graph(nodes, {"image": [1, 3, 4, 4]}, {"logits": [4, None]}), project / "net.onnx")
    outcome = project.append('precision = "float16"').doit("compile", ok=False)
    assert "cannot build the node 'where_node' (NonZero)" in outcome.text
    assert not list((project / "artifacts").rglob("*.rknn"))


def test_values_beyond_float16_fail_the_gate(project):
    nodes = [("Conv", "image w", "huge"), ("GlobalMaxPool", "huge", "top"), ("Flatten", "top", "logits")]
    weights = {"w": 6e4 * np.eye(3).reshape(3, 3, 1, 1)}
    models.save(models.graph(nodes, {"image": [1, 3, 4, 4]}, {"logits": [1, 3]}, weights), project / "net.onnx")
    text = project.append('precision = "float16"').doit("validate", ok=False).text
    assert "in huge_node (Conv), top_node (GlobalMaxPool), logits_node" in text and "float16 overflows" in text
