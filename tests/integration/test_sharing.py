"""The shared cache, in a folder, behind HTTP and on a real S3 server."""

import json
import os
import shutil
import socket
import threading
import time
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from kit.s3 import KEY, SECRET, S3Server, relay, s3_variables
from kit.server import https_server
from kit.team import bundles_of, checkout, toys
from toolchain.engine.remote.cache import PICTURES
from toolchain.engine.remote.entries import Entry, blob_name

CACHE = "EDGEKILN_REMOTE_CACHE"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture
def first(project, tmp_path):
    """A toy project that has filled a cache in a folder."""
    project.write("seed.txt", "1").variables[CACHE] = str(tmp_path / "team cache")
    assert toys(project, "head10").built == {"big", "head10"}
    return project


def stored(folder, kind="blobs"):
    return sorted((path for path in folder.glob(f"v1/{kind}/*/*")), key=lambda path: path.stat().st_size)


def spoil(path):
    data = path.read_bytes()
    path.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])


def test_a_fresh_checkout_runs_nothing_installs_nothing_and_takes_only_what_it_needs(colours, s3, tmp_path):
    colours.variables |= {CACHE: s3.make_bucket("fresh"), PICTURES: "1", **s3_variables(s3.port)}
    built = colours.doit("build")
    second = checkout(colours, tmp_path / "second", EDGEKILN_ENVS=str(tmp_path / "envs"))
    pulled = second.doit("build")
    assert pulled.having("restored") == pulled.steps.keys() == built.steps.keys()
    assert "shared cache " not in built.text + pulled.text.replace("(from the shared cache)", "")
    assert not (tmp_path / "envs").exists() and not (second / "artifacts/logs").exists()
    assert (bundles_of(second), second.results()) == (bundles_of(colours), colours.results())
    assert not any(b"\n\x93NUMPY" in blob.read_bytes() for blob in stored(second.store))  # samples, outputs

    second.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    again = second.doit("build")
    assert again.having("fresh") == again.steps.keys() and "fsspec" not in again.text

    del second.variables["EDGEKILN_ENVS"], second.variables["PYTHONPROFILEIMPORTTIME"]
    changed = second.append("[models.net.gate]\nmax_drop = 0.03").doit("build").built
    assert "validate:onnx:net" in changed and not any(task.startswith(("infer", "quantize")) for task in changed)
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        assert SECRET.encode() not in path.read_bytes() and KEY.encode() not in path.read_bytes(), path


def test_an_archive_that_was_downloaded_once_stays_in_the_cache(colours, tmp_path):
    archive = shutil.make_archive(tmp_path / "cal", "zip", colours / "cal")
    with https_server(tmp_path / "authority.pem") as server:
        server.files["/cal.zip"] = Path(archive).read_bytes()
        colours.edit('source = "cal"', f'source = "{server.url}/cal.zip"')
        colours.variables |= {CACHE: str(tmp_path / "cache"), "SSL_CERT_FILE": str(tmp_path / "authority.pem")}
        colours.doit("data:cal")
        second = checkout(colours, tmp_path / "second")
        assert second.doit("data:cal").built == set()
        assert server.requests == ["/cal.zip"]
    assert [json.loads(blob.read_bytes())["kind"] for blob in stored(second.store)] == ["images"]


@pytest.mark.parametrize("task", ["head20", "peek"])
def test_a_large_file_is_fetched_when_a_step_or_a_plan_reads_it(first, tmp_path, task):
    second = checkout(first, tmp_path / "second")
    assert toys(second, "head10").built == set()
    assert [blob.stat().st_size for blob in stored(second.store)] == [10]
    assert toys(second, task).built == {task}
    assert stored(second.store)[-1].stat().st_size == 24 * 2**20


@pytest.mark.parametrize(
    ("kind", "which", "harm"),
    [
        ("entries", 0, spoil),
        ("blobs", 0, spoil),
        ("blobs", -1, spoil),
        ("blobs", -1, os.remove),
        ("blobs", -1, lambda path: os.truncate(path, 100)),
    ],
)
def test_damage_is_rebuilt_with_a_warning_and_mended(first, tmp_path, kind, which, harm):
    harm(stored(tmp_path / "team cache", kind)[which])
    second, third = (checkout(first, tmp_path / name) for name in ("second", "third"))
    outcome = toys(second, "head10", "head20")
    assert len(outcome.built - {"head20"}) == 1 and "damaged" in outcome.text
    assert "damaged" in json.loads((second / "artifacts/last-run.json").read_text())["warnings"][0]
    assert (second / "artifacts/heads/20.bin").read_bytes()[:10] == (first / "artifacts/heads/10.bin").read_bytes()
    outcome = toys(third, "head10", "head20", "peek")
    assert outcome.built == {"peek"} and "damaged" not in outcome.text


def test_a_lost_result_that_comes_out_differently_takes_its_followers_along(project, tmp_path):
    project.write("seed.txt", "dice").variables[CACHE] = str(tmp_path / "cache")
    toys(project, "head10")
    stored(tmp_path / "cache")[-1].unlink()
    second = checkout(project, tmp_path / "second")
    assert toys(second, "head10", "head20").built == {"big", "head10", "head20"}
    assert (second / "artifacts/heads/20.bin").read_bytes()[:10] == (second / "artifacts/heads/10.bin").read_bytes()


def test_a_store_filled_from_a_cache_builds_on_without_it(first, tmp_path):
    second = checkout(first, tmp_path / "second")
    toys(second, "head10")
    del second.variables[CACHE]
    assert toys(second, "head10").built == set()
    assert toys(second, "head20").built == {"big", "head20"}


def test_read_only_mode_and_timings_write_nothing(first, tmp_path):
    before = set((tmp_path / "team cache").rglob("*"))
    second = checkout(first, tmp_path / "second", EDGEKILN_REMOTE_CACHE_MODE="Read-Only")
    assert toys(second, "head20").built == {"head20"}
    assert toys(first, "time").built == {"time"}
    assert set((tmp_path / "team cache").rglob("*")) == before


def test_a_misspelt_mode(colours, tmp_path):
    colours.variables |= {CACHE: str(tmp_path / "cache"), "EDGEKILN_REMOTE_CACHE_MODE": "readonly"}
    assert "Did you mean 'read-only'?" in colours.doit("build", ok=False).text


@pytest.mark.parametrize("miss", [404, 403])
def test_http_is_read_and_never_written(first, tmp_path, miss):
    class Handler(SimpleHTTPRequestHandler):
        def send_error(self, *_):
            super().send_error(miss)

        def log_request(self, *_):
            methods.add(self.command)

    methods = set()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/team%20cache/?token=1"
        outcome = toys(checkout(first, tmp_path / "second", **{CACHE: address}), "head10", "head20")
        server.shutdown()
    assert (outcome.built, methods) == ({"head20"}, {"GET"}) and "could not" not in outcome.text


@pytest.mark.parametrize(
    ("address", "listens", "words"),
    [
        ("s3://bucket/team", False, "could not be read"),
        ("http://me:p%40ssword@127.0.0.1:{}/cache?token=t0ken", False, "could not be read"),
        ("http://me:p%40ssword@127.0.0.1:{}/cache", True, "no answer for 10 s"),
        ("nonsense://cache", False, "Protocol not known"),
    ],
)
def test_a_cache_that_cannot_be_reached_is_tried_once_and_fails_nothing(project, address, listens, words):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        port = held.getsockname()[1]
        project.write("seed.txt", "1").variables |= {CACHE: address.format(port), **s3_variables(port)}
        outcome = toys(project, "head10", "head20")
    assert len(outcome.built) == 3 and outcome.text.count("The shared cache") == 1 and words in outcome.text
    told = outcome.text + (project / "artifacts/last-run.json").read_text()
    assert not any(secret in told for secret in ("ssword", "t0ken", SECRET))


@pytest.mark.parametrize("secret", [SECRET, "a-wrong-secret"])
def test_a_missing_bucket_or_a_wrong_secret_is_a_warning(project, s3, secret):
    project.variables |= {CACHE: "s3://absent/team", **s3_variables(s3.port), "AWS_SECRET_ACCESS_KEY": secret}
    outcome = toys(project.write("seed.txt", "1"), "head10")
    assert len(outcome.built) == 2 and secret not in outcome.text
    assert secret == SECRET or "The shared cache s3://absent/team could not be read" in outcome.text


@pytest.mark.thorough
def test_stopping_the_server_during_an_upload(project, s3, tmp_path):
    project.write("seed.txt", "1").variables[CACHE] = s3.make_bucket("stopped")
    try:
        with relay(s3.port, 12 * 2**20, s3.kill) as port:
            project.variables |= s3_variables(port)
            outcome = toys(project, "big")
    finally:
        s3.kill()
        s3.start()
    assert outcome.built == {"big"} and "could not be written to" in outcome.text

    project.variables |= s3_variables(s3.port)
    reader = checkout(project, tmp_path / "reader", EDGEKILN_REMOTE_CACHE_MODE="read-only")
    outcome = toys(reader, "head10")
    assert outcome.built == {"big", "head10"} and "shared cache" not in outcome.text  # half of it was never offered

    assert toys(project, "big").built == set()
    later = checkout(project, tmp_path / "later")
    assert toys(later, "head10").built == {"head10"}
    assert (later / "artifacts/heads/10.bin").read_bytes() == (reader / "artifacts/heads/10.bin").read_bytes()


def test_pruning_a_cache_in_s3_by_size(project, s3, tmp_path):
    project.write("seed.txt", "1").variables |= {CACHE: s3.make_bucket("pruned"), **s3_variables(s3.port)}
    toys(project, "head10")
    second = checkout(project, tmp_path / "second")
    toys(second, "head10")
    assert "Shared cache: 2 results, 25.2 MB in s3://pruned/team" in project.edgekiln("cache", "--shared")
    assert "Shared cache: 1 results, 0.0 MB" in project.edgekiln("cache", "prune", "--shared", "--max-size", "1MB")
    assert toys(second, "head20").built == {"big", "head20"}  # it had been promised that file


def test_pruning_a_folder_by_age_spares_what_is_used_or_arriving(first, tmp_path):
    cache = tmp_path / "team cache"
    long_ago = time.time() - 40 * 86_400
    toys(first, "head20")
    for path in stored(cache, "entries"):
        path.write_bytes(replace(Entry.decode(path.read_bytes(), path.name), written=long_ago).encode())
    abandoned, arriving = (cache / blob_name(letter * 64) for letter in "ab")
    for path in (abandoned, arriving):
        path.parent.mkdir(exist_ok=True)
        path.write_text("x")
    for path in {*cache.rglob("*")} - {arriving}:
        os.utime(path, (long_ago, long_ago))
    toys(checkout(first, tmp_path / "second"), "head10")
    assert "Shared cache: 2 results" in first.edgekiln("cache", "prune", "--shared")
    assert [blob.stat().st_size for blob in stored(cache)] == [1, 10, 24 * 2**20] and arriving.exists()

    first.variables["EDGEKILN_REMOTE_CACHE_MODE"] = "read-only"
    assert "is read-only" in first.edgekiln("cache", "prune", "--shared", ok=False)
