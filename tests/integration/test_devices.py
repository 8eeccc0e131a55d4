"""Validation on devices: this machine, a real sshd, and the real adb client."""

import fcntl
import json
import os
import re
import shutil
import signal

import numpy as np
import pytest

from kit import faults
from kit.adb import adb_server
from kit.project import VALIDATING, Project, is_alive, python_of, wait_until
from kit.sshd import SSHD, free_port, make_key, sshd, table
from toolchain.config.devices import DeviceSettings
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.devices.nodes import Device
from toolchain.devices.requests import Infer
from toolchain.devices.workers import infer as worker
from toolchain.devices.workers.links.ssh import Ssh
from toolchain.engine.paths import store_folder
from toolchain.engine.scheduling.staleness import Staleness
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.sources.environments import BASE

AWKWARD = "a b;$(touch pwned)`touch pwned`'\"\\ & é*"
INFER = "infer:onnx:net@board"

needs_adb = pytest.mark.skipif(not shutil.which("adb"), reason="needs adb")


@pytest.fixture(scope="module")
def built(tmp_path_factory, plain_build):
    folder = tmp_path_factory.mktemp("built")
    project = Project(folder / "project", folder / "store").with_colours().warmed_by(plain_build)
    project.doit("validate")
    return project


@pytest.fixture
def colours(built, tmp_path):
    return built.copy_to(tmp_path / "my project's $place")


@pytest.fixture
def server(tmp_path):
    if not SSHD:
        pytest.skip("needs OpenSSH's sshd")
    with sshd(tmp_path / "sshd") as running:
        yield running


@pytest.fixture
def infer_here(colours, out, monkeypatch):
    """Calls the worker as a plain function, for a local device with these keys."""

    def call(**keys):
        step = assessed(declare(colours, address="local", **keys), INFER, monkeypatch).work
        options = json.loads(json.dumps(step.options, default=os.fspath))
        return worker.infer(out, Infer.from_json({**step.inputs, **options}))

    return call


def declare(project, **keys):
    return project.append(table("board", **{"runs": "onnx", "python": python_of(BASE), **keys}))


def awkward_python(folder):
    path = folder / AWKWARD / "py thon"
    path.parent.mkdir(parents=True)
    path.write_text(f'#!/bin/sh\nprintf %s "$GREETING" > "$0.heard"\nexec {python_of(BASE)} "$@"\n')
    path.chmod(0o755)
    return path


def assessed(project, task, monkeypatch):
    monkeypatch.setenv("EDGEKILN_CACHE", str(project.store))
    node = ProjectGraph.load(project.root).graph.nodes[task]
    return Staleness(Store(store_folder()), ArtifactsFolder(project / "artifacts")).forecast(node)


def assert_same_outputs(ours, hosts):
    for one, other in zip(TensorFile(ours), TensorFile(hosts), strict=True):
        np.testing.assert_array_equal(one["logits"], other["logits"])


def assert_failed(project, outcome, *phrases):
    result = project.results()["net", "onnx-int8"]
    assert (result["status"], result["evidence"], result["value"]) == ("failed", None, None)
    assert all(phrase in outcome.steps[INFER]["reason"] for phrase in phrases), outcome.text


def test_a_declared_device_gives_the_evidence_and_is_asked_once(colours):
    declare(colours, address="local", python=None, revision="1")
    assert INFER in colours.doit("build").built
    result = colours.results()["net", "onnx-int8"]
    assert (result["status"], result["evidence"], result["value"]) == ("passed", "device", 1)
    assert result["note"].startswith("on board, in onnxruntime 1.")
    assert colours.doit("build").built == set()
    assert colours.edit('revision = "1"', 'revision = "2"').doit("validate").built == {INFER}


def test_ssh_gives_the_hosts_outputs_whatever_the_names(colours, server, tmp_path, monkeypatch):
    python = awkward_python(server.home)
    keys = {"folder": f"~/{AWKWARD}/jobs", "python": f"~/{AWKWARD}/py thon", "variables": {"GREETING": AWKWARD}}
    declare(colours, **server.keys | keys).doit("validate")
    assert colours.results()["net", "onnx-int8"]["evidence"] == "device"
    assert_same_outputs(
        *(assessed(colours, task, monkeypatch).result["outputs.bin"] for task in (INFER, "infer:onnx:net"))
    )
    assert python.with_name("py thon.heard").read_text() == AWKWARD
    assert (python.parent / "jobs").is_dir() and not server.jobs() and not list(tmp_path.rglob("pwned"))


@pytest.mark.parametrize(("known", "phrase"), [(False, "not known yet"), (True, "not the one on record")])
def test_a_host_key_that_is_unknown_or_changed_is_refused(colours, server, tmp_path, known, phrase):
    record = f"[127.0.0.1]:{server.port} {make_key(tmp_path / 'other')}" if known else ""
    server.known_hosts.write_text(record)
    assert_failed(colours, declare(colours, **server.keys).doit("validate", ok=False), phrase)
    assert server.known_hosts.read_text() == record and not (server.home / "jobs").exists()


def test_a_refused_login_asks_for_no_password(colours, server):
    make_key(colours / "stranger")
    outcome = declare(colours, **server.keys | {"identity": "stranger"}).doit("validate", ok=False)
    assert_failed(colours, outcome, "Permission denied", "ssh-copy-id")


def test_an_unreachable_device_fails_until_it_is_left_out_by_name(colours, server):
    declare(colours, **server.keys | {"address": f"ssh://127.0.0.1:{free_port()}"})
    assert_failed(colours, colours.doit("build", ok=False), "board (ssh://127.0.0.1:", "cannot be reached", "refused")
    assert colours.bundles() == []
    colours.variables["EDGEKILN_DEVICES"] = "none"
    colours.doit("validate")
    assert colours.results()["net", "onnx-int8"]["evidence"] == "host"


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["dropped", "silent"])
def test_a_connection_lost_mid_run_fails_and_keeps_nothing(colours, server, tmp_path, loss):
    variables = faults.before_each_inference(tmp_path / "hook", faults.STALL)
    process = declare(colours, **server.keys, variables=variables, timeout=8).start("validate")
    agent = faults.stalled(tmp_path / "hook")
    server.signal_connections(loss)
    outcome = colours.finish(process)
    assert outcome.code != 0
    assert_failed(colours, outcome, "connection to the device board", "was lost")

    server.signal_connections(signal.SIGKILL)
    wait_until(lambda: not is_alive(agent) and not server.jobs())
    assert INFER in colours.doit("validate").built


def test_a_copy_that_fails_is_told_from_a_connection_that_is_lost(server, out):
    device = Device("board", DeviceSettings(runs=("onnx",), **json.loads(json.dumps(server.keys, default=str))), out)
    link = Ssh(device.job("onnx", [], {}).device)
    large = out / "large"
    large.write_bytes(bytes(20_000_000))
    link.open()
    with pytest.raises(BuildError, match=r"could not be copied(.|\n)*set `folder`"):
        link.push({"file": large, "file/below": large, "more": large})
    assert not server.jobs()
    link.open()
    server.stop()
    with pytest.raises(BuildError, match="was lost"):
        link.push({"file": large})


def test_an_interrupted_build_ends_its_job_on_the_board(colours, server, tmp_path):
    variables = faults.before_each_inference(tmp_path / "hook", faults.STALL)
    process = declare(colours, **server.keys, variables=variables).start("validate")
    agent = faults.stalled(tmp_path / "hook")
    process.kill()
    process.communicate()
    wait_until(lambda: not is_alive(agent) and not server.jobs())


def test_a_job_waits_for_another_machines_job_on_the_board(colours, server, tmp_path):
    variables = faults.before_each_inference(tmp_path / "hook", '(folder / "ran").touch()')
    (server.home / "jobs").mkdir()
    with (server.home / "jobs/edgekiln.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = declare(colours, **server.keys, variables=variables).start("validate")
        wait_until(lambda: any("waiting for another job" in each.read_text() for each in progress_notes(colours)))
        assert not (tmp_path / "hook/ran").exists()
    assert colours.finish(process).code == 0 and (tmp_path / "hook/ran").exists()


def progress_notes(project):
    return project.store.glob("*/scratch/*/progress.json")


@pytest.mark.parametrize(
    ("code", "phrase"),
    [
        ("os.kill(os.getpid(), 11)", "crashed: Segmentation fault"),
        ("raise RuntimeError('no such unit')", "RuntimeError: no such unit"),
        ("import vendor_driver", "has no module vendor_driver"),
        ("os._exit(0)", "before it had finished"),
    ],
)
def test_a_runtime_that_fails_is_explained(infer_here, tmp_path, code, phrase):
    with pytest.raises(BuildError, match=phrase):
        infer_here(variables=faults.before_each_inference(tmp_path / "hook", code))
    assert not list(tmp_path.rglob("edgekiln-job-*"))


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [({"python": "no/python"}, "Set `python` under [devices.board]"), ({"folder": "net.onnx/x"}, "Set `folder`")],
)
def test_a_wrong_path_on_the_device_names_its_key(infer_here, keys, phrase):
    with pytest.raises(BuildError, match=re.escape(phrase)):
        infer_here(**keys)


def test_a_large_set_goes_in_portions(infer_here, colours, out, monkeypatch):
    monkeypatch.setattr(worker, "PORTION", 5 * (32 * 32 * 3 + 12))
    assert infer_here().startswith(f"{VALIDATING} samples")
    assert len(TensorFile(out.parent / "work/portion.bin")) == VALIDATING % 5
    assert_same_outputs(out / "outputs.bin", assessed(colours, "infer:onnx:net", monkeypatch).result["outputs.bin"])


@needs_adb
@pytest.mark.parametrize(("serial", "evidence"), [("127.0.0.1:5555", "device"), ("emulator-5554", "emulator")])
def test_adb_validates_whatever_the_names(colours, tmp_path, serial, evidence):
    python = awkward_python(tmp_path)
    with adb_server(serial) as board:
        colours.variables["ADB_SERVER_SOCKET"] = board.socket_name
        declare(colours, address=f"adb://{serial}", python=python, folder=python.parent).doit("validate")
    result = colours.results()["net", "onnx-int8"]
    assert (result["evidence"], result["value"]) == (evidence, 1)
    assert not list(tmp_path.rglob("edgekiln-job-*")) and not list(tmp_path.rglob("pwned"))


@needs_adb
def test_adb_tells_a_pulled_cable_from_an_absent_board(colours, tmp_path):
    variables = faults.before_each_inference(tmp_path / "hook", faults.STALL)
    with adb_server("c3d9b8") as board:
        colours.variables["ADB_SERVER_SOCKET"] = board.socket_name
        process = declare(colours, address="adb://c3d9b8", folder=tmp_path, variables=variables).start("validate")
        faults.stalled(tmp_path / "hook")
        board.unplug()
        assert_failed(colours, colours.finish(process), "was lost")
        assert_failed(colours, colours.doit("validate", ok=False), "cannot be reached", "adb devices")
