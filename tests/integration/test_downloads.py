"""Transfers that go wrong, and the hub, both played by a server of our own."""

import json
import time
from email.utils import formatdate

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from onnx import helper

from kit import models
from kit.project import Silent
from kit.server import https_server
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.sources import transfer
from toolchain.sources.downloads import download
from toolchain.sources.external_data import external_data_of
from toolchain.sources.locations import parse_location
from toolchain.sources.lockfile import Pin

DATA = bytes(range(256)) * 64
COMMIT = "c" * 40


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    authority = tmp_path_factory.mktemp("server") / "ca.pem"
    with https_server(authority) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(authority))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(constants, "ENDPOINT", server.url)
        patch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # The client was imported before any download.
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}")
        yield server


@pytest.fixture
def server(running):
    running.files = {"/a.bin": DATA}
    running.troubles = []
    running.requests = []
    running.headers = {}
    running.resumed = []
    return running


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(transfer.time, "sleep", (taken := []).append)
    return taken


def fetch(address, out):
    download(parse_location(address, out), out, None, Silent())
    return {name: path.read_bytes() for name, path in files_in(out).items()}


def test_a_transfer_goes_on_where_it_broke_off(server, out, pauses):
    server.troubles += ["cut"] * 6  # more than the tries that one without progress gets
    assert fetch(f"{server.url}/a.bin", out) == {"a.bin": DATA}
    assert pauses == [0.5] * 6


def test_two_versions_of_a_file_are_never_joined(server, out, monkeypatch):
    server.troubles.append("cut")
    monkeypatch.setattr(transfer.time, "sleep", lambda _: server.files.update({"/a.bin": DATA[::-1]}))
    assert fetch(f"{server.url}/a.bin", out) == {"a.bin": DATA[::-1]}


def test_the_server_says_how_long_to_wait(server, out, pauses):
    for written in ("40", formatdate(time.time() + 40, usegmt=True)):
        server.troubles = [429]
        server.headers = {"retry-after": written}
        assert fetch(f"{server.url}/a.bin", out) == {"a.bin": DATA}
    server.troubles = [429]
    server.headers = {"retry-after": "3600"}
    with pytest.raises(BuildError, match="It asks to wait 3,600 s"):
        fetch(f"{server.url}/a.bin", out)
    assert pauses == pytest.approx([40, 40], abs=10)


def test_proxies(server, out, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{server.server_port}")  # which no_proxy passes by
    assert fetch(f"{server.url}/a.bin", out) == {"a.bin": DATA}
    monkeypatch.setenv("all_proxy", f"socks://127.0.0.1:{server.server_port}")
    with pytest.raises(BuildError, match=r"(?s)all_proxy.*socks5://"):
        fetch(f"{server.url}/a.bin", out)
    with pytest.raises(BuildError, match=r"(?s)all_proxy.*socks5://"):
        fetch("hf://o/n", out)


def offer(server, listing, folder, files):
    server.headers["x-repo-commit"] = COMMIT
    siblings = [{"rfilename": name} for name in files]
    server.files[f"/api/{listing}"] = json.dumps({"id": "o/n", "sha": COMMIT, "siblings": siblings}).encode()
    server.files |= {f"/{folder}/resolve/{COMMIT}/{name}": data for name, data in files.items()}


def test_a_file_of_a_dataset_in_a_pull_request(server, out):
    offer(server, "datasets/o/n/revision/refs%2Fpr%2F1", "datasets/o/n", {"val/a.zip": DATA})
    for revision in ("refs/pr/1", "refs%2Fpr%2F1"):
        assert fetch(f"hf://datasets/o/n@{revision}/val/a.zip", out) == {"a.zip": DATA}
    with pytest.raises(BuildError, match=r"(?s)names no file.*val/a\.zip"):
        fetch("hf://datasets/o/n@refs/pr/1", out)


@pytest.mark.parametrize("troubles", [[None, 401], [None, 403], [None, None, 403]])
def test_a_gated_model_names_the_token(server, out, troubles):
    offer(server, "models/o/n", "o/n", {"m.onnx": DATA})
    server.troubles += troubles  # the listing, the file's HEAD, its GET
    with pytest.raises(BuildError, match=rf"(?s)answered {troubles[-1]}.*terms.*HF_TOKEN"):
        fetch("hf://o/n/m.onnx", out)
    assert not list(out.iterdir())


@pytest.mark.parametrize("status", [500, 503])
def test_the_hub_is_asked_again_after_a_servers_error(server, out, pauses, status):
    offer(server, "models/o/n", "o/n", {"a.bin": DATA})
    server.troubles += [None, status]  # the listing, the file's HEAD
    assert fetch("hf://o/n/a.bin", out) == {"a.bin": DATA}
    assert not server.troubles


def test_a_hub_that_keeps_failing_is_given_up(server, out, pauses):
    offer(server, "models/o/n", "o/n", {"a.bin": DATA})
    server.troubles += [None, *[503] * 200]
    with pytest.raises(BuildError, match=r"a\.bin .*answered 503"):
        fetch("hf://o/n/a.bin", out)
    assert pauses and not list(out.iterdir())


def test_what_the_hub_lacks(server, out):
    with pytest.raises(BuildError, match=r"(?s)could not be looked up.*HF_TOKEN"):
        fetch("hf://o/n/m.onnx", out)
    with pytest.raises(BuildError, match=r"m\.onnx .*answered 404"):
        download(parse_location("hf://o/n/m.onnx", out), out, Pin({"m.onnx": ""}, COMMIT), Silent())


def test_a_hub_download_waits_resumes_and_leaves_no_trace(server, out, pauses, tmp_path, monkeypatch, caplog, capfd):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    chunk = constants.DOWNLOAD_CHUNK_SIZE  # The client keeps only whole chunks of a transfer that broke off.
    data = bytes(2 * chunk + 2)
    offer(server, "models/o/n", "o/n", {"a.bin": data})
    server.headers["retry-after"] = "40"
    server.troubles += [None, 429, 429, None, 429, "cut", "cut"]
    activity = Silent()
    seen = []
    activity.progress = lambda *report: seen.append(report)
    download(parse_location("hf://o/n/a.bin", out), out, None, activity)
    assert [(each.name, each.read_bytes()) for each in out.iterdir()] == [("a.bin", data)]
    assert pauses == [41, 41, 1, 1] and server.resumed == [chunk, chunk]
    assert seen[-1] == ("downloading a.bin, MB", len(data) / 1e6, len(data) / 1e6)
    assert not (tmp_path / "hub").exists() and not caplog.records and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["weights.bin", "w" * 200])
def test_a_model_names_its_own_weights(server, out, tmp_path, name):
    model = models.graph([("MatMul", "x w", "y")], {"x": [1, 32]}, {"y": [1, 32]}, {"w": np.eye(32)})
    helper.set_model_props(model, {"location": "Paris"})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location=name)
    assert external_data_of(tmp_path / "m.onnx", "m.onnx") == [name]
    files = {each: (tmp_path / each).read_bytes() for each in ("m.onnx", name)}
    offer(server, "models/o/n", "o/n", {f"onnx/{each}": data for each, data in (files | {"Paris": DATA}).items()})
    assert fetch("hf://o/n/onnx/m.onnx", out) == files


def test_a_damaged_model_is_named(server, out):
    offer(server, "models/o/n", "o/n", {"m.onnx": b"\x08\x08\x3a\x02\xff\xff"})
    with pytest.raises(BuildError, match=r"hf://o/n/m\.onnx is a damaged ONNX file"):
        fetch("hf://o/n/m.onnx", out)
