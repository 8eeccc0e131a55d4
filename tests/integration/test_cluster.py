"""A real Dask scheduler with two worker processes, which share no store with the build or with each other."""

import math
import os
import shutil
import signal
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from kit.dask import Cluster
from kit.project import REPOSITORY, Project, is_alive, wait_until
from kit.team import bundles_of, checkout, toys
from toolchain.engine.store.local import Store

CLUSTER = "EDGEKILN_CLUSTER"
GATE = "validate:onnx:net"
DOUBT = "doubt:net"
METRIC = """\
import contextlib, os, pathlib, time

def score(outputs, reference, label):
    if outputs is reference:  # the float model is scored first, in a step of its own
        return 1.0
    control = pathlib.Path({control!r})
    with contextlib.suppress(FileNotFoundError):  # it may not look for the file, but may move it
        (control / "hang").rename(control / "taken")
        (control / "taken").write_text(f"{{os.getpid()}} {{os.getcwd()}}")
        (control / "taken").rename(control / "hanging")
        time.sleep(600)
    print("scoring", {mark!r})
    return {value}
"""


def compiler(folder, version):
    folder.mkdir(exist_ok=True)
    (folder / "toy-compiler").write_text(f"#!/bin/sh\necho version {version}\n")
    (folder / "toy-compiler").chmod(0o755)
    return {"EDGEKILN_TOY_COMPILER": str(folder / "toy-compiler")}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    """With both its workers, whatever an earlier test did to them."""
    workers = {"a": (["--resources", "device:board=1"], {}), "b": ([], compiler(running.folder / "bin", "1.5"))}
    running.add_workers(**{name: how for name, how in workers.items() if name not in running.processes})
    return running


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    project = Project(folder / "project", folder / "store").with_colours().edit('["onnx"]', '["onnx", "rknn"]')
    project.append('[targets.rknn]\nchips = ["rk3588", "rk3566"]\nprecision = "int8"').doit("-n", "1", "build")
    return project


@pytest.fixture
def scoring(local, cluster, tmp_path):
    """A project with only its gate left to run, in a metric that can be made to hang."""

    def with_metric(value="1.0"):
        project = local.copy_to(tmp_path).edit("task =", 'metric = "own:score"\ntask =')
        project.variables[CLUSTER] = cluster.address
        return project.write("own.py", METRIC.format(control=str(project.root), mark=tmp_path.name, value=value))

    return with_metric


def hanging(project):
    process = project.write("hang", "").start(GATE)
    wait_until((project / "hanging").exists)
    pid, folder = (project / "hanging").read_text().split()
    return process, int(pid), Path(folder)


def test_the_clusters_bundles_equal_the_local_ones(local, cluster, tmp_path):
    project = checkout(local, tmp_path, EDGEKILN_CLUSTER=cluster.address, EDGEKILN_ENVS=str(tmp_path / "envs"))
    outcome = project.doit("build")
    (restored,) = outcome.steps.keys() - outcome.built
    assert restored.startswith("survey:")  # which is the same for both chips
    assert len(bundles_of(local)) == 3 and bundles_of(project) == bundles_of(local)
    assert not (tmp_path / "envs").exists()
    assert all(list(cluster.store(name).glob("v1/results/*")) for name in "ab")
    log = (project / "artifacts/logs/compile/rknn/net/rk3588.log").read_text()
    assert log.startswith("On the worker tcp://127.0.0.1") and "Network Layer Information Table" in log

    project.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "distributed" not in project.doit("build").text


def test_large_files_travel_both_ways(project, cluster, tmp_path):
    toys(project.write("seed.txt", "travel"), "head10")
    second = checkout(project, tmp_path / "second", EDGEKILN_CLUSTER=cluster.address)
    project.variables[CLUSTER] = cluster.address
    toys(project, "head20")
    toys(second, "big")
    (sent,), (received,) = (
        [b for b in each.store.glob("v1/blobs/*/*") if b.stat().st_size > 99] for each in (project, second)
    )
    assert sent.read_bytes() == received.read_bytes()
    assert (project / "artifacts/heads/20.bin").read_bytes() == sent.read_bytes()[:20]

    for name in "ab":
        Store(cluster.store(name)).prune(max_bytes=math.inf, max_age=math.inf, on_wait=lambda: None, pictures=True)
        assert not list(cluster.store(name).glob(f"v1/blobs/*/{sent.name}"))


def test_errors_and_logs_come_back(scoring, tmp_path):
    project = scoring("1 / 0")
    outcome = project.doit(GATE, ok=False)
    assert "own:score failed in own.py, line 13: ZeroDivisionError" in outcome.text
    assert "Log: artifacts/logs/validate/onnx/net.log, from the worker tcp://" in outcome.text
    assert f"scoring {tmp_path.name}" in (project / "artifacts/logs/validate/onnx/net.log").read_text()


def test_compilers_and_devices_are_used_where_they_are(project, cluster, tmp_path):
    def place(project, task):
        return (project / f"artifacts/{task}/where.txt").read_text()

    assert "toy-compiler is not on PATH" in toys(project, "compile", ok=False).text
    project.variables[CLUSTER] = cluster.address
    toys(project, "compile", "probe", "probe-other", "time")
    assert place(project, "compile").startswith(str(cluster.store("b"))) and "1.5" in place(project, "compile")
    assert place(project, "probe").startswith(str(cluster.store("a")))
    assert all(place(project, task).startswith(str(project.store)) for task in ("probe-other", "time"))

    project.variables |= compiler(tmp_path / "bin", "2.0")
    toys(project, "compile")
    assert place(project, "compile").startswith(str(project.store)) and "2.0" in place(project, "compile")


def test_over_tls_a_worker_installs_its_own_toolchain_and_another_version_is_refused(project, tmp_path):
    shutil.copytree(REPOSITORY / "toolchain", tmp_path / "old/toolchain")
    (tmp_path / "old/toolchain/version.py").write_text('VERSION = "0.0.1"\n')
    with closing(Cluster(tmp_path, tls=True)) as cluster:
        cluster.add_workers(older=([], {"PYTHONPATH": str(tmp_path / "old")}))
        project.write("seed.txt", "1").variables |= {CLUSTER: cluster.address, **cluster.variables}
        text = toys(project, "big", ok=False).text
        assert "No worker of the cluster can run this step" in text and "it runs edgekiln 0.0.1" in text

        cluster.add_workers(new=([], {"EDGEKILN_ENVS": str(tmp_path / "envs")}))
        text = toys(project, "big").text
        assert "was refused: it runs edgekiln 0.0.1" in text and "Installing the base toolchain" in text
        assert list((tmp_path / "envs").glob("base-*/edgekiln-ready"))
        assert not list(cluster.store("older").glob("v1/blobs/*"))


def test_a_worker_with_another_toolchain_is_not_used(project, cluster):
    project.write("seed.txt", "1").variables |= {CLUSTER: cluster.address, "EDGEKILN_PYTHON_BASE": sys.executable}
    assert "there, the toolchain changed" in toys(project, "big", ok=False).text


def test_killing_a_worker_during_a_step(scoring, cluster):
    project = scoring()
    process, pid, folder = hanging(project)
    cluster.kill(folder.relative_to(cluster.folder).parts[0])
    outcome = project.finish(process)
    assert (outcome.code, outcome.built - {DOUBT}) == (0, {GATE}) and f"was lost during {GATE}" in outcome.text
    assert project.results()["net", "onnx-int8"]["value"] == 1
    wait_until(lambda: not is_alive(pid), 30)


def test_interrupting_or_killing_the_build_ends_its_job(scoring):
    project = scoring()
    process, pid, _ = hanging(project)
    os.killpg(process.pid, signal.SIGINT)
    assert "Interrupted" in project.finish(process).text
    wait_until(lambda: not is_alive(pid), 30)

    (project / "hanging").unlink()
    process, pid, _ = hanging(project)
    process.kill()
    process.communicate()
    wait_until(lambda: not is_alive(pid), 30)
    assert project.doit(GATE).built == {GATE}


def test_killing_the_scheduler_during_a_step(scoring, tmp_path):
    project = scoring()
    with closing(Cluster(tmp_path / "cluster")) as cluster:
        cluster.add_workers(only=([], {}))
        project.variables[CLUSTER] = cluster.address
        process, _, _ = hanging(project)
        cluster.kill("scheduler")
        outcome = project.finish(process)
    assert outcome.code != 0 and f"The Dask scheduler at {cluster.address} cannot be reached" in outcome.text
    del project.variables[CLUSTER]
    assert project.doit(GATE).built == {GATE}


def test_a_scheduler_that_cannot_be_reached(project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        project.write("seed.txt", "1").variables[CLUSTER] = f"127.0.0.1:{held.getsockname()[1]}"
        text = toys(project, "big", ok=False).text
    assert "cannot be reached" in text and "unset EDGEKILN_CLUSTER" in text
