"""Gates, the report and bundles."""

import hashlib
import io
import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from kit import models
from kit.bundles import laid_out, manifest_of, members
from kit.project import VALIDATING, colour_image
from kit.standins import StandIn
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.release.integrity import intact

PAIRED = """
[targets.memryx]
allow_network = true
groups = [["net", "vector"]]

[datasets.rows]
source = "rows.npy"

[models.vector]
source = "v.onnx"
validation = "rows"
targets = ["memryx"]

[models.vector.gate]
allow_unmeasured = true # vector
"""
JOINED = """
[datasets.unlabelled]
source = "val"

[models.joined]
source = "joined.onnx"
calibration = "cal"
validation = "unlabelled"
input = { preset = "unit" }
quantize = { recover = false }
"""


@pytest.fixture
def colours(colours, plain_build):
    """No test here asks whether the steps of a plain build run."""
    return colours.warmed_by(plain_build)


def test_a_bundle_is_enough_to_run_the_model(colours):
    source = models.classifier((1, 24, 32, 3), channels_last=True)
    onnx.helper.set_model_props(source, {"license": "agpl-3.0-only", "names": "{0: 'red', 1: 'green', 2: 'blue'}"})
    models.save(source, colours / "net.onnx")
    colours.write("COPYING", "The terms").append('[release]\nself_test = "Real"\nlicense_file = "COPYING"')
    colours.edit('preset = "unit"', "scale = 0.5\nmean = [10, 20, 30]\nstd = 60").doit("build")
    files = members(colours)
    sums = dict(reversed(line.split("  ")) for line in files.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}

    (model,) = json.loads(files["manifest.json"])["models"]
    (spec,) = model["inputs"]
    assert (spec["shape"], spec["layout"], spec["image"]["color"]) == ([1, 24, 32, 3], "NHWC", "rgb")
    assert model["outputs"] == [{"name": "logits", "shape": [1, 3], "dtype": "float32"}]
    rule = spec["normalization"]
    pixels = np.asarray(colour_image(2, 7, (spec["image"]["width"], spec["image"]["height"])))
    feed = ((pixels * rule["scale"] - rule["mean"]) / rule["std"])[None].astype(spec["dtype"])
    assert onnxruntime.InferenceSession(files[model["file"]]).run(None, {spec["name"]: feed})[0].argmax() == 2

    assert model["license"] == {"name": "AGPL-3.0-only", "spdx": True, "stated_by": "source"}
    assert (files[model["labels"]], files[model["license_file"]]) == (b"red\ngreen\nblue\n", b"The terms")
    shipped = np.load(io.BytesIO(files[model["self_test"]["file"]]))
    assert [shipped[f"input0_sample{at}"].mean((0, 1, 2)).argmax() for at in range(3)] == [0, 1, 2]
    assert [shipped[f"output0_sample{at}"].argmax() for at in range(3)] == [0, 1, 2]

    contract = {"target": "onnx", "status": "passed", "evidence": "host", "samples": VALIDATING, "metric": "top1"}
    contract |= {"reference": 1.0, "value": 1.0, "float_mac_share": 0.0, "files": ["net/onnx-int8/net.onnx"]}
    assert colours.results()["net", "onnx-int8"].items() >= contract.items()
    assert colours.inspect("artifacts/release/colours-1.0-onnx-int8.tar.gz")["models"][0]["name"] == "net"


def test_collapsed_scores_fail_alone_until_the_output_is_cut(colours):
    models.save(models.boxes_and_scores(), colours / "joined.onnx")
    colours.write(
        "dodo.py",
        (colours / "dodo.py").read_text()
        + "def task_ship():\n return {'actions': ['touch shipped'], 'task_dep': ['build']}",
    )
    outcome = colours.append(JOINED).doit("ship", ok=False)
    assert "The worst is the error of joined, axis 1, 2 small channels from 4" in outcome.text
    results = colours.results()
    assert (results["net", "onnx-int8"]["status"], results["joined", "onnx-int8"]["status"]) == ("passed", "failed")
    assert results["joined", "onnx-int8"]["details"]["error of joined"]["value"] < 0.02  # which is why that is no gate
    assert [name for name in members(colours) if name.startswith(("net/", "joined/"))] == [
        "net/net.onnx",
        "net/selftest.npz",
    ]
    assert not (colours / "shipped").exists()
    assert colours.doit("validate", ok=False).built == set()

    colours.append('cut = ["boxes", "scores"]').doit("ship")
    assert colours.results()["joined", "onnx-int8"]["value"] > 0.97
    assert {"joined/joined.onnx", "joined/joined.tail.onnx"} < members(colours).keys()
    entry = manifest_of(colours)["models"][1]
    assert entry["join"] == [{"op": "Concat", "inputs": ["boxes", "scores"], "outputs": ["joined"], "axis": 1}]
    assert entry["host_outputs"] == [{"name": "joined", "shape": [1, 6, 8, 8], "dtype": "float32"}]
    assert (colours / "shipped").exists()


def test_a_failed_gate_withdraws_the_old_bundle_but_a_refusal_does_not(colours):
    colours.doit("build")
    colours.write("val/extra.jpg", "no image").doit("build", ok=False)
    assert len(colours.bundles()) == 1
    (colours / "val/extra.jpg").unlink()

    outcome = colours.append('[models.net.quantize]\nfloat_ops = ["Conv"]').doit("validate", ok=False)
    assert "of the multiply-adds are in float, and `max_float_share` is 0.5" in outcome.text
    assert colours.results()["net", "onnx-int8"]["float_mac_share"] == pytest.approx(1, abs=0.001)
    assert colours.bundles() == []


def test_a_warning_lasts_while_it_is_true_and_a_validation_image_does_not_calibrate(colours):
    (colours / "cal/copy.bmp").write_bytes((colours / "val/07.bmp").read_bytes())
    colours.append("mean = [-3, 0, 0]\n[models.net.gate]\nallow_weak_reference = true")
    for _ in range(2):
        text = colours.doit("build").text
        assert "The float model gives class 0 for every sample" in text
    assert len(TensorFile(colours.stored("samples:net:cal", "samples.bin"))) == 12


def test_a_file_of_two_models_is_stored_once_and_withheld_if_one_fails(colours, tmp_path):
    sdk = StandIn(tmp_path / "sdk", "mx_nc")
    colours.variables["EDGEKILN_MX_NC"] = str(sdk.path)
    models.save(
        models.graph([("MatMul", "x w", "y")], {"x": [1, 4]}, {"y": [1, 4]}, {"w": np.eye(4)}), colours / "v.onnx"
    )
    np.save(colours / "rows.npy", np.random.default_rng(0).normal(50, 9, (6, 4)).astype(np.float32))
    colours.edit('["onnx"]', '["memryx"]\ngate = { allow_unmeasured = true }').append(PAIRED).doit("bundle")
    files = members(colours, "colours-1.0-memryx")
    manifest = manifest_of(colours, "colours-1.0-memryx")
    assert [name for name in files if name.endswith(".dfp")] == ["net/net+vector.dfp"]
    assert [(each["file"], each["reproducible"]) for each in manifest["models"]] == [("net/net+vector.dfp", False)] * 2
    assert list(manifest["models"][0]["lineage"]["datasets"]) == ["validation"]  # its compiler takes float models
    assert not manifest["reproducible"] and "**Unmeasured.**" in files["README.md"].decode()
    used = json.loads(files["provenance.json"])["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert all(each.keys() & {"uri", "digest"} for each in used)  # as in-toto demands
    folder = laid_out(files, tmp_path / "unpacked")
    assert intact(folder)
    subprocess.run([sdk.folder / "python", folder / "selftest.py"], check=True)

    text = colours.edit("allow_unmeasured = true # vector", "").doit("bundle", ok=False).text
    assert "net is not released: its compiled file also holds vector" in text and colours.bundles() == []


def test_an_optional_variant_that_fails_before_its_missing_compiler_has_failed(colours):
    colours.variables["EDGEKILN_MX_NC"] = "absent"
    colours.edit('["onnx"]', '["memryx"]').append("[targets.memryx]\noptional = true").write("net.onnx", "")
    colours.doit("build", ok=False)
    assert colours.results()["net", "memryx"]["status"] == "failed"
