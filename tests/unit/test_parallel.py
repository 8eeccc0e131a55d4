"""Steps share the machine, and no result shows how they did."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from kit import models
from kit.project import Silent, wait_until
from toolchain.engine.environments import HOST
from toolchain.engine.execution import capacity
from toolchain.engine.execution.capacity import Capacity, Claim
from toolchain.engine.execution.runner import Runner
from toolchain.engine.graph import Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.store.local import Store
from toolchain.onnx_graph import runtime

WORKERS = """\
import json, os, pathlib, sys, time
from toolchain.plugin import Request

class Marked(Request):
    mark: str = ""

def note(out, request):
    server = pathlib.Path(f"/proc/{os.getppid()}/stat").read_text().split()[3]
    seen = {"preloaded": "colorsys" in sys.modules, "touched": hasattr(sys, "touched"), "server": server}
    (out / "seen").write_text(json.dumps(seen | {"threads": os.environ.get("OMP_NUM_THREADS")}))
    sys.touched = True

def linger(out, request):
    mark = request.mark
    if not os.path.exists(mark):
        pathlib.Path(mark + ".part").write_text(str(os.getpid()))
        os.rename(mark + ".part", mark)
        while not os.path.exists(mark + ".go"):
            time.sleep(0.05)
    (out / "done").touch()
"""


def is_kept_waiting(machine, claim):
    class WaitedError(Exception):
        pass

    def give_up():
        raise WaitedError

    try:
        with machine.admitted(claim, give_up):
            return False
    except WaitedError:
        return True


def test_steps_are_admitted_within_cores_and_memory():
    machine = Capacity(cores=3, memory=100)
    assert not is_kept_waiting(machine, Claim(1000))  # or it could never run
    with ExitStack() as running:
        running.enter_context(machine.admitted(Claim(60), print))
        assert (machine.share, is_kept_waiting(machine, Claim(41)), is_kept_waiting(machine, Claim(40))) == (
            3,
            True,
            False,
        )
        for _ in range(2):
            running.enter_context(machine.admitted(Claim(1), print))
        assert (machine.share, is_kept_waiting(machine, Claim(1))) == (1, True)


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000", "memory.max": "1000"}, True),
        (
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000",
            },
            True,
        ),
        ({"cpu.max": "max 100000", "memory.max": "max"}, False),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_a_containers_limits(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr(capacity, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (capacity.cores(), capacity.memory() == 1000) == (1 if limited else 8, limited)


def test_outputs_are_the_same_and_in_order_with_any_number_of_cores(monkeypatch):
    session = runtime.Session(models.classifier())
    random = np.random.default_rng(0)
    feed = [{"image": random.random((1, 3, 32, 32), np.float32)} for _ in range(40)]
    expected = [session(each)["logits"].tobytes() for each in feed]
    for cores in (lambda: 1, lambda: 7, lambda: int(random.integers(1, 9))):
        monkeypatch.setattr(runtime, "cores", cores)
        assert [each["logits"].tobytes() for each in session.outputs_for(feed)] == expected


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "both").mkdir()
    (tmp_path / "both/__init__.py").write_text(WORKERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("toolchain.engine.execution.runner.cores", lambda: 2)
    environment = replace(HOST, preload=("colorsys", "no_such_module"))

    def run(function, key, alone=False, **options):
        step = Step(
            worker=f"both:{function}", request="both:Marked", environment=environment, options=options, alone=alone
        )
        return runner.run(step, key, log=tmp_path / f"{key}.log", timeout=600, activity=Silent())

    with closing(Runner(Store(tmp_path / "store"), FileHashes(tmp_path / "memo"), tmp_path / "servers")) as runner:
        yield run


def test_workers_share_imports_and_nothing_else(run):
    first, second = (run("note", name).json("seen") for name in "ab")
    assert first == second == {"preloaded": True, "touched": False, "threads": "1", "server": first["server"]}
    timed = run("note", "c", alone=True).json("seen")
    assert (timed["preloaded"], timed["threads"]) == (False, None)


def test_a_worker_killed_beside_another_starts_again_by_itself(run, tmp_path):
    marks = [tmp_path / name for name in "ab"]
    with ThreadPoolExecutor() as pool:
        steps = [pool.submit(run, "linger", mark.name, mark=str(mark)) for mark in marks]
        wait_until(lambda: all(mark.exists() for mark in marks))
        os.kill(int(marks[0].read_text()), signal.SIGKILL)
        waited = not wait(steps, 1).done
        marks[1].with_suffix(".go").touch()
    assert waited and all("done" in step.result().files for step in steps)
