"""What the receiver of a bundle can prove of it, with the real quantizer and Rockchip's toolkit."""

import ast
import gzip
import hashlib
import importlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from in_toto_attestation.predicates.provenance.v1 import provenance_pb2
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement

from kit import models
from kit.bundles import NAME, bundle_of, laid_out, manifest_of, members, packed, resealed
from kit.project import BIN, REPOSITORY, VALIDATING, Project, colour_image, python_of
from toolchain.cli.main import main
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.execution.setups import VARIABLES
from toolchain.records.manifest import Manifest
from toolchain.release.contents import Contents
from toolchain.release.integrity import faults
from toolchain.targets.rknn.target import TOOLKITS

RKNN = "colours-1.0-rknn-rk3588"
CONTRACT = """\
color = "bgr"
resize = "letterbox"
mean = [0.1, 0.3, 0.2]
std = [0.5, 0.6, 0.4]

[targets.rknn]
precision = "int8"

[release]
license = "apache-2.0 or mit"
description = "Names the strongest colour."
"""


def declared_in(folder):
    project = Project(folder / "project", folder / "store").with_colours()
    models.save(models.classifier((1, 3, 32, 48)), project / "net.onnx")
    project.edit('"net.onnx"', f'"{project / "net.onnx"}"').edit('"cal"\n\n', f'"{project / "cal"}"\n\n')
    project.write("labels.csv", "".join(f"{number:02}.bmp,{2 - number % 3}\n" for number in range(VALIDATING)))
    return project.edit('["onnx"]', '["onnx", "rknn"]').append(CONTRACT)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = declared_in(tmp_path_factory.mktemp("built")).without_replays()
    project.doit("build")
    return project


@pytest.fixture(scope="module")
def files(built):
    return members(built)


@pytest.fixture
def edgekiln(capsys):
    def run(*arguments, ok=True):
        code = main(list(map(str, arguments)))
        said = capsys.readouterr()
        assert code == (0 if ok else 1), said
        return said.out + said.err

    return run


def test_two_builds_in_different_folders_give_the_same_bytes(built, tmp_path):
    again = declared_in(tmp_path / "a much longer päth").cold().with_hashes_of(built)
    again.variables |= {"TZ": "Asia/Tokyo", "LANG": "C", "PYTHONHASHSEED": "7"}
    umask = os.umask(0o077)
    try:
        again.doit("build")
    finally:
        os.umask(umask)
    assert again.bundles() == built.bundles() == [f"{NAME}.tar.gz", f"{RKNN}.tar.gz"]
    for name in (NAME, RKNN):
        assert members(again, name) == members(built, name)
        assert bundle_of(again, name).read_bytes() == bundle_of(built, name).read_bytes()
        assert manifest_of(built, name)["reproducible"]
        assert not any(str(built.root).encode() in data for data in members(built, name).values())


def test_the_simulator_fed_from_the_manifest_gives_the_validated_outputs_and_passes_the_self_test(built, tmp_path):
    folder = laid_out(members(built, RKNN), tmp_path / "bundle")
    sources = [built.stored("compile:rknn:net:rk3588", file) for file in ("encodings.onnx", "contract.json")]
    sources += [built.stored("survey:rknn:net:rk3588", file) for file in ("samples.bin", "extremes.json")]
    script = REPOSITORY / "tests/kit/use_rknn_bundle.py"
    images = sorted((built / "val").iterdir())
    for name in ("work/attempt", "home"):  # as a worker has them, which equal bytes need
        (tmp_path / name).mkdir(parents=True)
    ended = subprocess.run(
        [python_of(TOOLKITS["2.3.2"]), "-P", script, folder, *sources, *images],
        cwd=tmp_path / "work/attempt",
        env=os.environ | VARIABLES | {"PYTHONPATH": str(REPOSITORY), "TMPDIR": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout[-500:] + ended.stderr[-500:]
    assert "version 2.3.2, driver 0.9.8" in ended.stdout and "The self-test passed." in ended.stdout
    validated = [each["logits"] for each in TensorFile(built.stored("infer:rknn:net:rk3588", "outputs.bin"))]
    np.testing.assert_array_equal(np.load(tmp_path / "work/attempt/outputs.npy"), validated)
    native = manifest_of(built, RKNN)["models"][0]["outputs"][0]["native"]
    assert np.float32(native["scale"]).tobytes() in (folder / "net/net.rknn").read_bytes()
    steps = np.array(validated) / native["scale"] + native["zero_point"]
    assert np.abs(steps - steps.round().clip(-128, 127)).max() < 0.01 < np.ptp(steps)


def test_the_self_test_without_edgekiln(files, tmp_path):
    folder = laid_out(files, tmp_path / "bundle")
    python = tmp_path / "venv/bin/python"

    def self_test(*arguments):
        ended = subprocess.run([python, "-I", folder / "selftest.py", *arguments], capture_output=True, text=True)
        assert "Traceback" not in ended.stderr, ended.stderr
        return ended.returncode, ended.stdout + ended.stderr

    subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    code, text = self_test()
    assert code == 1 and "No module named 'numpy'. README.md says what it needs" in text
    runtime = "{name}=={version}".format(**json.loads(files["manifest.json"])["models"][0]["runtime"])
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", python, "numpy", runtime], check=True)
    code, text = self_test()
    assert code == 0 and "logits is 0.0% from the expected values" in text
    assert "no model 'nett', only net" in self_test("nett")[1]

    swapped = files | {"net/net.onnx": models.classifier((1, 3, 32, 48), seed=1).SerializeToString()}
    laid_out(swapped, folder)
    code, text = self_test()
    assert code == 1 and "FAIL  net/net.onnx is not the file that was released" in text
    laid_out(resealed(swapped), folder)  # so that only its answers give it away
    code, text = self_test()
    assert code == 1 and "files are as released" in text and "FAIL  logits is" in text
    (folder / "net/net.onnx").write_text("no model")
    assert self_test()[0] == 1


def test_the_code_suits_python_37_and_the_self_test_holds_no_real_image(built, files):
    for name in (NAME, RKNN):
        modules = [data for file, data in members(built, name).items() if file.endswith(".py")]
        assert len(modules) > 10 and all(ast.parse(each, feature_version=(3, 7)) for each in modules)
    real = [each["image"] for each in TensorFile(built.stored("samples:net:val", "samples.bin"))]
    shipped = np.load(io.BytesIO(files["net/selftest.npz"]))["input0_sample0"]
    assert shipped.shape == real[0].shape and all((shipped == each).mean() < 0.05 for each in real)


@pytest.mark.parametrize(
    ("tree", "version", "complaint"),
    [
        ("radxa,rock-5a\0rockchip,rk3588s\0", "2.5.0", None),
        ("rockchip,rk3588-evb\0rockchip,rk3588\0", "2.10.1b3", None),
        ("rockchip,rk3588\0", "2.1.0", None),
        ("pine64,quartz64-a\0rockchip,rk3566\0", "2.5.0", "is compiled for rk3588, and this board has an rk3566"),
        (None, "2.5.0", None),
        ("rockchip,rk3588\0", None, "the NPU did not load net/net.rknn"),
    ],
)
def test_chip_and_runtime_are_checked(built, tmp_path, monkeypatch, tree, version, complaint):
    from toolchain.board.selftest import check

    folder = laid_out(members(built, RKNN), tmp_path)
    (model,) = manifest_of(built, RKNN)["models"]
    answers = (np.load(folder / "net/selftest.npz")[f"output0_sample{number}"] for number in range(3))
    library = SimpleNamespace(
        load_rknn=lambda path: 0,
        init_runtime=lambda core_mask: 0 if version else -1,
        inference=lambda inputs: [next(answers)],
        get_sdk_version=lambda: f"RKNN VERSION:\n  API: {version} (a@2026-01-01T00:00:00)\n  DRV: 0.9.8",
        release=lambda: None,
    )
    monkeypatch.setitem(sys.modules, "rknnlite.api", SimpleNamespace(RKNNLite=None))
    runtime = importlib.import_module("toolchain.targets.rknn.runtime")
    monkeypatch.setattr(runtime, "RKNNLite", lambda: library)
    monkeypatch.setattr(runtime, "_DEVICE_TREE", tmp_path / "compatible")
    if tree:
        (tmp_path / "compatible").write_text(tree)
    verdicts = list(check(folder, model, runtime.Runtime, None))
    failures = [text for verdict, text in verdicts if verdict == "FAIL"]
    assert any("older than 2.3.2" in text for verdict, text in verdicts if verdict == "note") == (version == "2.1.0")
    with pytest.raises(ValueError, match="rk3566 has no cores '0': choose auto"):
        runtime.Runtime(folder, model | {"runtime": {"chip": "rk3566", "version": "2.3.2"}}, "0")
    assert [complaint in each for each in failures] == ([True] if complaint else [])


@pytest.mark.parametrize("name", [NAME, RKNN])
def test_provenance_and_bill_of_materials_hold_to_their_schemas(built, name):
    files = members(built, name)
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(files["bom.cdx.json"].decode()) is None
    bom = json.loads(files["bom.cdx.json"])
    assert bom["components"][0]["licenses"] == [{"expression": "Apache-2.0 OR MIT"}]
    assert {each["bom-ref"] for each in bom["components"]} == {
        ref for each in bom["dependencies"] for ref in each["dependsOn"]
    }
    tools = [each["name"].removesuffix(" toolchain") for each in bom["metadata"]["tools"]["components"]]
    assert tools == ["edgekiln", "base", "neural-compressor", *["rknn-2.3.2"] * (name == RKNN)]

    statement = json_format.Parse(files["provenance.json"], statement_pb2.Statement())
    Statement.copy_from_pb(statement).validate()
    slsa = json_format.ParseDict(json.loads(files["provenance.json"])["predicate"], provenance_pb2.Provenance())
    inputs = {each.name: each.digest["sha256"] for each in slsa.build_definition.resolved_dependencies}
    assert inputs["net/source/file 1"] == hashlib.sha256((built / "net.onnx").read_bytes()).hexdigest()
    assert {"net/calibration", "net/validation", "net/validation/labels", "toolchain/base"} < inputs.keys()
    covered = files.keys() - {"manifest.json", "SHA256SUMS", "provenance.json"}
    assert {each.name: each.digest["sha256"] for each in statement.subject} == {
        file: hashlib.sha256(files[file]).hexdigest() for file in covered
    }


def test_the_card_says_how_to_feed_each_file(built, files):
    assert "Normalise: (pixel x 0.00392156863 - (0.1, 0.3, 0.2)) / (0.5, 0.6, 0.4)" in files["README.md"].decode()
    card = members(built, RKNN)["README.md"].decode()
    for phrase in ("1 x 32 x 48 x 3 NHWC | uint8", "Colour: BGR", "the file normalises", "chip rk3588", "no board did"):
        assert phrase in card


def test_verify_accepts_what_was_released(built, files, tmp_path, edgekiln):
    said = edgekiln("verify", bundle_of(built), bundle_of(built, RKNN))
    assert all(f"all {len(members(built, name))} files are intact" in said for name in (NAME, RKNN))
    folder = laid_out(files, tmp_path / "unpacked")
    assert "colours 1.0 for onnx-int8: net" in edgekiln("verify", folder)
    subprocess.run(["sha256sum", "--quiet", "--strict", "-c", "SHA256SUMS"], cwd=folder, check=True)
    subprocess.run(["tar", "czf", "again.tgz", "./unpacked"], cwd=tmp_path, check=True)
    (tmp_path / "plain.tar").write_bytes(gzip.decompress(bundle_of(built).read_bytes()))
    edgekiln("verify", tmp_path / "again.tgz", tmp_path / "plain.tar")


def test_one_flipped_byte_in_any_member_fails_verify(files, tmp_path, edgekiln):
    for name, data in files.items():
        flipped = bytearray(data or b"\0")
        flipped[len(data) // 2] ^= 1
        assert name in edgekiln("verify", packed(files | {name: flipped}, tmp_path / "b.tar.gz"), ok=False)


def contents_of(files):
    contents = Contents(Path("bundle"))
    for name, data in files.items():
        contents.add(name, io.BytesIO(data))
    return contents


def faults_of(files):
    return faults(contents_of(files))


def test_every_bit_of_the_checksums_counts(files, monkeypatch):
    manifest = Manifest.from_json(json.loads(files["manifest.json"]))
    monkeypatch.setattr(Contents, "manifest", lambda _: manifest)  # which no flip changes, and is slow to read
    contents = contents_of(files)
    sums = files["SHA256SUMS"]
    for place in range(8 * len(sums)):
        flipped = bytearray(sums)
        flipped[place // 8] ^= 1 << place % 8
        del contents.hashes["SHA256SUMS"]
        contents.add("SHA256SUMS", io.BytesIO(flipped))
        assert "SHA256SUMS" in str(faults(contents))


@given(st.data())
def test_any_changed_byte_is_pinned_on_its_file(files, data):
    name = data.draw(st.sampled_from(sorted(files.keys() - {"SHA256SUMS"})))
    changed = bytearray(files[name] or b"\0")
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    assert list(faults_of(files | {name: bytes(changed)})) == [name]


def test_verify_names_missing_and_extra_files(built, files, tmp_path, edgekiln):
    for name in files:
        assert faults_of({other: data for other, data in files.items() if other != name}) == {name: "missing"}
    link, twin, outside = (tarfile.TarInfo(name) for name in (f"{NAME}/link", f"{NAME}/README.md", f"{NAME}/../up"))
    link.type = tarfile.SYMTYPE
    link.linkname = "README.md"
    bundle = packed(files | {"net/new\nline": b""}, tmp_path / "b.tar.gz", link, twin, outside)
    text = edgekiln("verify", bundle, ok=False)
    for line in (
        "'net/new\\nline': extra",
        "link: extra (not a plain",
        "README.md: extra (a second",
        "up: extra (outside",
    ):
        assert line in text

    bundle.write_bytes(bundle_of(built).read_bytes() + packed({"late": b"1"}, bundle).read_bytes())
    assert "late: extra" in edgekiln("verify", bundle, ok=False)
    folder = laid_out(files | {"net/notes.txt": b""}, tmp_path / "unpacked")
    assert "net/notes.txt: extra" in edgekiln("verify", folder, ok=False)


def test_what_macos_adds_in_repacking_is_passed_over(files, tmp_path, edgekiln):
    attributes = b"\x00\x05\x16\x07 Mac OS X"
    bundle = tmp_path / "b.tar.gz"
    folder = laid_out(files | {"._README.md": attributes, "net/.DS_Store": b"\0\0\0\1Bud1"}, tmp_path / NAME)
    (tmp_path / f"._{NAME}").write_bytes(attributes)
    subprocess.run(["tar", "czf", bundle, f"._{NAME}", NAME], cwd=tmp_path, check=True)
    assert edgekiln("verify", bundle, folder, tmp_path / "gone.tar.gz.sig").count("files are intact") == 2
    assert json.loads(edgekiln("inspect", bundle, "--json"))["format"] == "bundle"
    (folder / "._run.py").write_text("print()")
    assert "._run.py: extra" in edgekiln("verify", folder, ok=False)


def test_inspect_refuses_half_a_bundle(built, tmp_path, edgekiln):
    whole = bundle_of(built).read_bytes()
    (tmp_path / "b.tar.gz").write_bytes(whole[: len(whole) // 2])
    assert "b.tar.gz is damaged" in edgekiln("inspect", tmp_path / "b.tar.gz", ok=False)


def test_verify_refuses_what_is_no_bundle(built, files, tmp_path, edgekiln):
    whole = bundle_of(built).read_bytes()
    path = tmp_path / "b.tar.gz"
    assert "does not exist" in edgekiln("verify", path, ok=False)
    assert "is not a bundle" in edgekiln("verify", built.root, ok=False)
    for data in (b"", b"<html>" * 200, whole[:-1], whole[: len(whole) // 2], whole[:-8] + bytes(8)):
        path.write_bytes(data)
        assert "not a bundle" in edgekiln("verify", path, ok=False)
    later = resealed(files, lambda manifest: manifest.update(schema=2))
    assert "Upgrade edgekiln" in edgekiln("verify", packed(later, path), ok=False)


def test_signatures(built, files, tmp_path, edgekiln):
    bundle = tmp_path / f"{NAME}.tar.gz"
    key = tmp_path / "key"
    other = tmp_path / "other"
    shutil.copy(bundle_of(built), bundle)
    for path, kind in ((key, "ed25519"), (other, "ecdsa")):
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path], check=True)
    public = tmp_path / "key.pub"
    assert "There is no signature" in edgekiln("verify", bundle, "--key", public, ok=False)
    assert "did not sign" in edgekiln("sign", bundle, "--key", bundle, ok=False)
    edgekiln("sign", bundle, "--key", key)
    assert "was not checked: add --key" in edgekiln("verify", *tmp_path.glob(f"{NAME}*"))
    assert "Signed by ED25519 key SHA256:" in edgekiln("verify", bundle, "--key", public)
    assert "is not a signature of this bundle" in edgekiln("verify", bundle, "--key", f"{other}.pub", ok=False)
    assert "is a private key" in edgekiln("verify", bundle, "--key", key, ok=False)

    team = tmp_path / "team"
    team.write_text(f"\ufeff# ours\n{(tmp_path / 'other.pub').read_text()}maker {public.read_text()}", newline="\r\n")
    folder = laid_out(files, tmp_path / NAME)
    edgekiln("verify", folder, "--key", team)
    team.write_text(f"maker {public.read_text()}")
    by_hand = ["ssh-keygen", "-Y", "verify", "-f", team, "-I", "maker", "-n", "edgekiln", "-s", f"{bundle}.sig"]
    subprocess.run(by_hand, input=files["SHA256SUMS"], check=True)

    packed(resealed(files | {"net/net.onnx": b"another"}), bundle)
    edgekiln("verify", bundle)
    assert "Do not trust the bundle" in edgekiln("verify", bundle, "--key", public, ok=False)
    assert "net/net.onnx: changed" in edgekiln(
        "sign", packed(files | {"net/net.onnx": b""}, bundle), "--key", key, ok=False
    )


def test_diff_names_the_input_that_changed(built, tmp_path, edgekiln):
    assert "net: unchanged" in edgekiln("diff", bundle_of(built), bundle_of(built), "--fail-on", "contract,regression")
    project = built.copy_to(tmp_path).edit('["onnx", "rknn"]', '["onnx"]').edit(str(built.root), ".")
    colour_image(0, 50).save(project / "cal/12.bmp")
    project.append("[models.net.quantize]\nper_channel = false").doit("bundle")
    text = edgekiln("diff", bundle_of(built), bundle_of(project), "--fail-on", "contract", "--fail-on", "regression")
    assert "top1 1.000 (host) -> top1 1.000 (host), +0.000" in text and "contract  unchanged" in text
    assert [line.split()[1] for line in text.splitlines() if line.startswith("  input")] == [
        "datasets.calibration.samples:",
        "datasets.calibration.sha256:",
        "settings.quantize.per_channel:",
    ]

    text = edgekiln("diff", bundle_of(built), bundle_of(built, RKNN), "--fail-on", "Contract", ok=False)
    assert "inputs[image].layout: NCHW -> NHWC" in text and "the contract of net has changed" in text


def score(**figures):
    return lambda manifest: manifest["models"][0]["validation"].update(figures)


def other_data(**figures):
    def edit(manifest):
        manifest["models"][0]["lineage"]["datasets"]["validation"]["sha256"] = "0" * 64
        score(**figures)(manifest)

    return edit


@pytest.mark.parametrize(
    ("edit", "contract", "regression"),
    [
        (score(value=0.98), [], ["net"]),
        (score(value=0.99), [], []),
        (score(value=None, metric=None), [], ["net"]),
        (score(metric="agreement"), [], ["net"]),
        (other_data(value=0.8, reference=0.8), [], []),
        (other_data(value=0.7, reference=0.8), [], ["net"]),
        (lambda manifest: manifest["models"].clear(), ["net"], []),
        (lambda manifest: manifest["models"][0]["inputs"][0]["image"].update(color="rgb"), ["net"], []),
        (lambda manifest: manifest["models"][0]["outputs"][0].update(name="scores"), ["net"], []),
        (lambda manifest: manifest["models"][0]["outputs"][0].update(native={"scale": 2, "zero_point": 0}), [], []),
        (lambda manifest: manifest["models"][0].update(labels="net/selftest.npz"), ["net"], []),
        (lambda manifest: manifest["models"].append(manifest["models"][0] | {"name": "more"}), [], []),
        (lambda manifest: manifest.pop("files"), [], []),
    ],
)
def test_what_fails_a_diff(built, files, tmp_path, edgekiln, edit, contract, regression):
    arguments = (
        "diff",
        bundle_of(built),
        packed(resealed(files, edit), tmp_path / "new.tar.gz"),
        "--tolerance",
        "0.01",
    )
    found = json.loads(edgekiln(*arguments, "--json"))
    assert (found["contract"], found["regression"]) == (contract, regression)
    edgekiln(*arguments, "--fail-on", "contract", ok=not contract)
    edgekiln(*arguments, "--fail-on", "regression", ok=not regression)
