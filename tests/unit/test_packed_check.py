"""The check of a packed bundle against its gate, and the self-test's verdict."""

import json
import sys
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from kit.bundles import laid_out
from kit.plain_bundle import plain_bundle
from toolchain.board import selftest
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.kinds.base import reading_of
from toolchain.kinds.workers import reader
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.reading import Decoding
from toolchain.release.requests import RunPacked
from toolchain.release.workers.packed_cases import judged_on
from toolchain.release.workers.packed_check import check_packed
from toolchain.release.workers.packed_run import run_packed, unpacked

PICTURE = Picture(4, 4, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 1, 4, 4, 3), np.uint8)
DECODER = "def decode(outputs, width, height):\n    return outputs['y'] * {}\n"


def gate_facts(folder, kind="images", fed=PIXELS, with_files=True):
    (folder / "checked").mkdir(parents=True)
    Contract([Input("x", [1, 3, 4, 4], "float32", False, PICTURE)], []).save(folder)
    DatasetIndex(kind, [Sample(f"{row}.png", f"{row}.png", "") for row in range(2)]).save(folder / "checked")
    write_tensors(folder / "samples.bin", ["x"], 2, [{"x": each} for each in fed])
    write_tensors(folder / "outputs.bin", ["y"], 2, [{"y": each.mean((1, 2), np.float32)} for each in fed])
    for row in range(2 if with_files else 0):
        (folder / f"checked/{row}").mkdir()
        Image.fromarray(PIXELS[row, 0]).save(folder / f"checked/{row}/0", "PNG")
    return files_in(folder)


def archived(folder):
    with tarfile.open(folder.with_suffix(".tar"), "w") as tar:
        tar.add(folder, folder.name)
    return folder.with_suffix(".tar")


@pytest.fixture
def checked(out, monkeypatch):
    """The gate's decoder doubles the outputs."""
    monkeypatch.setattr(reader, "load_function", lambda *_: lambda outputs, width, height: outputs["y"] * 2)

    def check(factor=2, runs_here=True, **bundle):
        folder = plain_bundle(out / "bundle", code={"mine.py": DECODER.format(factor)}, **bundle)
        (written,) = json.loads((folder / "manifest.json").read_text())["models"]
        entry = SimpleNamespace(
            name="net",
            inputs=[SimpleNamespace(image=PICTURE)],
            judged_on=None,
            host_tail=None,
            decoding=Decoding.from_json(written["decoding"]),
        )
        request = SimpleNamespace(
            facts={f"net/{name}": path for name, path in gate_facts(out / "facts").items()},
            models={"net": SimpleNamespace(reading=reading_of("embedding", "mine:decode"), runs_here=runs_here)},
        )
        check_packed(unpacked(archived(folder)), [entry], request)

    return check


@pytest.mark.parametrize("sound", [{}, {"runs_here": False, "gain": "no_such_library"}])
def test_a_sound_bundle_passes_also_where_its_runtime_cannot_run(checked, sound):
    checked(**sound)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"image": {"color": "bgr"}}, "For 0.png, predict.py gives net other pixels"),
        ({"image": {"color": "bgr"}, "runs_here": False}, "other pixels"),
        ({"gain": 1.1}, "output 'y' that is 10.0% from the one that the gate judged"),
        ({"factor": 3}, "other answers"),
        ({"factor": 3, "runs_here": False}, "other answers"),
        ({"factor": "open('gone.txt')"}, "does not run from its bundle: FileNotFoundError"),
        ({"factor": "__import__('os')._exit(0)"}, "ended its process"),
    ],
)
def test_a_bundle_that_is_not_what_was_judged_is_refused(checked, fault, message):
    with pytest.raises(BuildError, match=message):
        checked(**fault)


@pytest.mark.parametrize("gain", [1, 2])
def test_a_runtime_in_another_toolchain_decides_whether_the_bundle_is_published(out, tmp_path, gain):
    request = RunPacked(
        packed={"dist/b.tar": archived(plain_bundle(tmp_path / "b", gain=gain))},
        facts={f"net/{name}": path for name, path in gate_facts(tmp_path / "facts").items()},
    )
    if gain == 1:
        run_packed(out, request)
    else:
        with pytest.raises(BuildError, match="from the one that the gate judged"):
            run_packed(out, request)
    assert (out / "dist/b.tar").exists() == (gain == 1)


@pytest.mark.parametrize(
    ("kind", "with_files", "fed", "expected"),
    [
        ("images", True, PIXELS, None),
        ("pixel arrays", False, PIXELS, None),
        ("arrays", False, PIXELS, "tensors"),
        ("arrays", True, PIXELS, None),
        ("arrays", True, PIXELS[..., ::-1], "tensors"),
        ("pixel arrays", True, PIXELS, None),
        ("pixel arrays", True, PIXELS[..., ::-1], "pixels"),
    ],
)
def test_predict_takes_files_only_if_the_gate_read_them_as_it_would(tmp_path, kind, with_files, fed, expected):
    assert judged_on(gate_facts(tmp_path, kind, fed, with_files)) == expected


@pytest.mark.parametrize(
    ("tolerance", "expected", "status"), [(0.02, [1.0], 0), (0.02, [2.0], 1), (None, [1.0], 3), (0.02, [np.nan], 3)]
)
def test_a_self_test_that_compared_nothing_has_not_passed(tmp_path, monkeypatch, capsys, tolerance, expected, status):
    np.savez(tmp_path / "known.npz", input0_sample0=[1.0], output0_sample0=expected)
    entry = {
        "name": "net",
        "files": [],
        "runtime": {},
        "inputs": [{"name": "x", "dtype": "float32"}],
        "outputs": [{"name": "y", "dtype": "float32", "shape": [1]}],
        "self_test": {"file": "known.npz", "samples": 1, "tolerances": {"y": tolerance}},
    }
    laid_out({"manifest.json": json.dumps({"models": [entry]}).encode()}, tmp_path)
    runtime = SimpleNamespace(run=lambda inputs: inputs, describe=dict, close=lambda: None)
    monkeypatch.setattr(sys, "argv", ["selftest.py"])
    assert selftest.main(tmp_path, lambda *_: runtime) == status
    assert ("passed" in capsys.readouterr().out) == (status == 0)
