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
from kit.project import colour_image
from kit.standins import StandIn
from toolchain.contract import Contract, Input
from toolchain.data.records import write_records
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.release.integrity import intact
from toolchain.release.known import write_known_answers
from toolchain.release.origin.labels import class_names, write_labels
from toolchain.release.origin.nodes import public_address
from toolchain.release.origin.stated import statements
from toolchain.release.selftest import distance
from toolchain.sources.locations import parse_location

PAIRED = """
[targets.memryx]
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
[models.joined]
source = "joined.onnx"
calibration = "cal"
input = { preset = "unit" }
quantize = { recover = false }
"""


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


def test_warnings_of_a_wrong_contract_and_shared_images_last_while_they_are_true(colours):
    (colours / "cal/copy.bmp").write_bytes((colours / "val/07.bmp").read_bytes())
    colours.append("mean = [-3, 0, 0]\n[models.net.gate]\nallow_weak_reference = true")
    for _ in range(2):
        text = colours.doit("build").text
        assert "shares 1 of its 12 images with the calibration set (07.bmp)" in text
        assert "The float model gives class 0 for every sample" in text


def test_a_file_of_two_models_is_stored_once_and_withheld_if_one_fails(colours, tmp_path):
    sdk = StandIn(tmp_path / "sdk", "mx_nc")
    colours.variables["EDGEKILN_MX_NC"] = str(sdk.path)
    models.save(
        models.graph([("MatMul", "x w", "y")], {"x": [1, 4]}, {"y": [1, 4]}, {"w": np.eye(4)}), colours / "v.onnx"
    )
    np.save(colours / "rows.npy", np.random.default_rng(0).normal(50, 9, (6, 4)).astype(np.float32))
    colours.edit('["onnx"]', '["memryx"]\ngate = { allow_unmeasured = true }').append(PAIRED).doit("bundle")
    files, manifest = members(colours, "colours-1.0-memryx"), manifest_of(colours, "colours-1.0-memryx")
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


@pytest.mark.parametrize(
    "text",
    ["cat\ndog\n", "\ufeffcat\r\ndog", "1 dog\n0 cat\n", '["cat", "dog"]', '{"id2label": {"0": "cat", "1": "dog"}}'],
)
def test_labels_come_in_one_form(tmp_path, text, warnings):
    given, written, outputs = tmp_path / "given", tmp_path / "labels.txt", {"outputs": [{"shape": [1, 2]}]}
    given.write_text(text)
    write_labels(written, class_names(given, None, None, 1), outputs, {"task": "classification"})
    assert (written.read_text(), warnings) == ("cat\ndog\n", [])
    write_labels(written, class_names(None, given, None, 1), outputs, {"task": "classification"})
    assert written.read_text() == "unknown\ncat\ndog\n" and "2 classes is released with 3 names" in warnings[0]


@pytest.mark.parametrize(
    ("text", "offset", "count", "expected"),
    [
        ("cat\ndog", -1, 2, ["cat", "dog"]),
        ("cat\ndog", -1, None, ["cat", "dog"]),
        ("1 cat\n2 dog", -1, None, ["cat", "dog"]),
        ("__background__\ncat\ndog", -1, None, ["cat", "dog"]),
        ("other\ncat\ndog", -1, 2, ["cat", "dog"]),
        ("other\ncat\ndog", 1, 3, ["other", "cat", "dog"]),
        ("cat\ndog", 1, 3, [None, "cat", "dog"]),
    ],
)
def test_an_offset_loses_no_name(tmp_path, text, offset, count, expected):
    (tmp_path / "classes").write_text(text)
    names = class_names(None, tmp_path / "classes", None, offset, count)
    assert [names.get(number) for number in range(max(names) + 1)] == expected


@pytest.mark.parametrize(
    ("text", "message"), [("\n", "names no class"), ('{"4000000000": "cat"}', "Number the classes")]
)
def test_bad_labels_are_refused(tmp_path, text, message):
    (tmp_path / "given").write_text(text)
    with pytest.raises(BuildError, match=message):
        write_labels(tmp_path / "labels.txt", class_names(tmp_path / "given", None, None, 0), {}, {})


def test_what_a_source_states(tmp_path):
    (tmp_path / "config.json").write_text('{"id2label": {"1": "dog"}, "pretrained_cfg": {"license": "mit"}}')
    stated = statements({"config.json": tmp_path / "config.json"}, {"format": "transformers"}, None)
    assert (stated.licence, stated.labels) == ("mit", {1: "dog"})
    many = {number: f"é{number}" for number in range(3000)}
    for names, labels in ((repr(many), many), ("__import__('os')", {}), ("{", {}), ("3", {})):
        onnx.helper.set_model_props(source := models.classifier(), {"names": names, "model_license": "Ours"})
        stated = statements({"m": models.save(source, tmp_path / "m")}, {"format": "onnx", "main": "m"}, None)
        assert (stated.licence, stated.labels) == ("Ours", labels)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("https://me:secret@example.org:8443/m.onnx?token=secret#inner", "https://example.org:8443/m.onnx"),
        ("keras://MobileNet?weights=/home/me/w.h5", "keras://MobileNet"),
        ("hf://timm/resnet18@main", "hf://timm/resnet18@main"),
        ("/home/me/m.onnx", None),
    ],
)
def test_a_bundle_gives_away_no_password_and_no_path(tmp_path, source, shown):
    assert public_address(parse_location(source, tmp_path)).get("address") == shown


def known_answers(folder, model, row):
    inputs = [Input("x", [1, len(row)], "float32", False)]
    Contract(inputs, []).write(folder / "contract.json")
    write_records(folder / "samples.bin", ["x"], 1, [{"x": np.array([row], np.float32)}])
    models.save(model, folder / "model.onnx")
    entry = {"name": "net", "inputs": [{"name": "x"}], "outputs": [{"name": each.name} for each in model.graph.output]}
    return write_known_answers(folder / "known.npz", files_in(folder), entry, "synthetic")


def test_an_output_that_jumps_is_not_compared(tmp_path):
    nodes = [("Sqrt", "x", "steady"), ("Mul", "x huge", "angle"), ("Sin", "angle", "jumpy")]
    model = models.graph(nodes, {"x": [1, 64]}, {"steady": [1, 64], "jumpy": [1, 64]}, {"huge": 1e4})
    tolerances = known_answers(tmp_path, model, np.arange(64) ** 2)["tolerances"]
    assert tolerances == {"steady": 0.1, "jumpy": None}
    assert np.isfinite(np.load(tmp_path / "known.npz")["output0_sample0"]).all()


def test_class_numbers_differ_by_count_and_not_by_size():
    assert distance([np.array([0, 0, 0, 20])], [np.array([0, 0, 0, 1])]) == 0.25
    assert distance([np.array([3.0, 4.0])], [np.array([6.0, 8.0])]) == 0.5


def test_a_model_that_cannot_take_invented_inputs_says_so(tmp_path):
    nodes = [("Cast", "x", "at", {"to": onnx.TensorProto.INT64}), ("Gather", "table at", "y")]
    model = models.graph(nodes, {"x": [1, 64]}, {"y": [1, 64]}, {"table": np.ones(10)})
    with pytest.raises(BuildError, match='Set self_test = "real"'):
        known_answers(tmp_path, model, [0, 9] * 32)


def test_an_optional_variant_that_fails_before_its_missing_compiler_has_failed(colours):
    colours.variables["EDGEKILN_MX_NC"] = "absent"
    colours.edit('["onnx"]', '["memryx"]').append("[targets.memryx]\noptional = true").write("net.onnx", "")
    colours.doit("build", ok=False)
    assert colours.results()["net", "memryx"]["status"] == "failed"
