"""Gates, the report and bundles."""

import hashlib
import json

import numpy as np
import onnxruntime
import pytest

from kit import models
from kit.bundles import members
from kit.project import colour_image

JOINED = """
[models.joined]
source = "joined.onnx"
calibration = "cal"
input = { preset = "unit" }
quantize = { recover = false }
"""


def test_a_bundle_is_enough_to_run_the_model(colours):
    models.save(models.classifier((1, 24, 32, 3), channels_last=True), colours / "net.onnx")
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

    contract = {"target": "onnx", "status": "passed", "evidence": "host", "samples": 12, "metric": "top1"}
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
    assert [name for name in members(colours) if "/" in name] == ["net/net.onnx", "net/selftest.npz"]
    assert not (colours / "shipped").exists()
    assert colours.doit("validate", ok=False).built == set()

    colours.append('cut = ["boxes", "scores"]').doit("ship")
    assert colours.results()["joined", "onnx-int8"]["value"] > 0.97
    assert {"joined/joined.onnx", "joined/joined.tail.onnx"} < members(colours).keys()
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


def test_warnings_of_a_wrong_contract_and_shared_images_last_while_they_are_true(colours):
    (colours / "cal/copy.bmp").write_bytes((colours / "val/07.bmp").read_bytes())
    colours.append("mean = [-3, 0, 0]")
    for _ in range(2):
        text = colours.doit("build").text
        assert "shares 1 of its 12 images with the calibration set (07.bmp)" in text
        assert "The float model gives class 0 for every sample" in text
