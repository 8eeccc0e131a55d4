"""Whatever ends a step, it leaves no partial result and no process. A user's own metric stands in for the trouble."""

import os
import signal
import socket

import pytest

from kit.project import Project, is_alive, wait_until
from toolchain.engine.sandbox import can_cut_network

METRIC = """\
import contextlib, os, pathlib, subprocess, sys, time

DATA_FILES = ["order.txt"]
CONTROL = pathlib.Path({control!r})

def score(outputs, reference, label):
    if outputs is not reference:  # the float model is scored first, in a step of its own
        exec(pathlib.Path("order.txt").read_text())
    return 1.0
"""
# It hangs only once, so that the same step, with the same key, can then be resumed.
HANG = """
with contextlib.suppress(FileNotFoundError):
    (CONTROL / "hang").rename(CONTROL / "pids.part")
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (CONTROL / "pids.part").write_text(f"{os.getpid()} {daemon.pid}")
    (CONTROL / "pids.part").rename(CONTROL / "pids")
    time.sleep(600)
"""
GATE = "validate:onnx:net"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, plain_build):
    folder = tmp_path_factory.mktemp("compiled")
    project = Project(folder / "project", folder / "store").with_colours().warmed_by(plain_build)
    project.doit("infer")
    return project


@pytest.fixture
def project(compiled, tmp_path):
    project = compiled.copy_to(tmp_path)
    project.edit("task =", 'metric = "own:score"\ntask =')
    return project.write("order.txt", "").write("own.py", METRIC.format(control=str(project.root)))


def hanging(project, *arguments):
    process = project.write("order.txt", HANG).write("hang", "").start(*arguments, "build")
    wait_until((project / "pids").exists)
    return process, [int(pid) for pid in (project / "pids").read_text().split()]


def assert_resumes(project):
    assert project.bundles() == []
    built = project.doit("build").built
    assert built - {"doubt:net", "describe:net", "decoding:net", "explain:net"} == {GATE, "bundle:onnx:int8"}
    assert not list(project.store.glob("*/scratch/*"))


@pytest.mark.parametrize(
    ("number", "at_once"), [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGKILL, 2)]
)
def test_ending_the_build(project, number, at_once):
    process, pids = hanging(project, "-n", str(at_once))
    os.killpg(process.pid, number)
    outcome = project.finish(process)
    assert outcome.code != 0
    assert ("Interrupted" in outcome.text) == (number != signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)), 20)
    assert_resumes(project)


def test_killing_the_worker(project):
    process, pids = hanging(project, "-n", "1")  # beside another step, it would be tried again
    os.kill(pids[0], signal.SIGKILL)
    outcome = project.finish(process)
    assert "killed (SIGKILL)" in outcome.steps[GATE]["reason"]
    assert not any(map(is_alive, pids))
    assert_resumes(project)


def test_a_hung_worker_is_stopped(project):
    project.edit("[project]", "[project]\ntimeout = 8")
    process, pids = hanging(project)
    outcome = project.finish(process)
    assert outcome.code != 0 and "stopped after 8 s" in outcome.text
    assert not any(map(is_alive, pids))
    project.edit("timeout = 8", "")
    assert_resumes(project)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ("os.kill(os.getpid(), 11)", "crashed: Segmentation fault"),
        ("pathlib.Path('../out/score.json').write_text('stub'); print('no luck'); os._exit(1)", "no luck"),
        ("os._exit(0)", "exited with status 0 before it had finished"),
        ("1 / 0", "own:score failed in own.py, line 8: ZeroDivisionError"),
    ],
)
def test_a_worker_that_fails(project, order, message):
    outcome = project.write("order.txt", order).doit("build", ok=False)
    assert message in outcome.text and "Log: artifacts/logs/validate/onnx/net.log" in outcome.text
    assert project.results()["net", "onnx-int8"]["status"] == "failed"
    assert outcome.steps["bundle:onnx:int8"]["status"] == "skipped"
    assert_resumes(project.write("order.txt", ""))


def test_an_input_edited_while_its_step_runs(project):
    original = (project / "own.py").read_text()
    edited = original.replace("1.0", "0.5").replace("outputs is not reference", "False")
    edit = f"(CONTROL / 'own.py').write_text({edited!r})"
    outcome = project.write("order.txt", edit).doit(GATE)
    assert "own.py changed during validate:onnx:net" in outcome.text
    assert project.results()["net", "onnx-int8"]["value"] == 0.5
    assert GATE not in project.doit(GATE).built
    # Nothing was stored under the key of the content that the first attempt began with.
    assert "own.py changed during validate:onnx:net" in project.write("own.py", original).doit(GATE).text


def test_workers_get_no_secrets_no_input_and_no_network(project):
    project.cold().variables["HF_TOKEN"] = "secret"
    order = "assert 'HF_TOKEN' not in os.environ and sys.stdin.read() == ''\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        if can_cut_network():
            order += f"import socket; assert socket.socket().connect_ex({server.getsockname()}) != 0"
        assert GATE in project.write("order.txt", order).doit("build").built


def test_builds_at_once_share_the_work(compiled, tmp_path):
    first = Project(tmp_path / "a", tmp_path / "store").with_colours().with_hashes_of(compiled)
    second = Project(tmp_path / "b", tmp_path / "store").with_colours().with_hashes_of(compiled)
    running = [(project, project.start("build")) for project in (first, first, second)]
    outcomes = [project.finish(process) for project, process in running]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0]
    assert sum(outcome.text.count("built    quantize:net") for outcome in outcomes) == 1
    bundle = "artifacts/release/colours-1.0-onnx-int8.tar.gz"
    assert (first / bundle).read_bytes() == (second / bundle).read_bytes()


def test_a_ctrl_c_while_the_project_loads_gives_no_traceback(project):
    project.write("dodo.py", (project / "dodo.py").read_text() + "raise KeyboardInterrupt\n")
    assert project.cold().doit("build", ok=False).text == "Interrupted.\n"
