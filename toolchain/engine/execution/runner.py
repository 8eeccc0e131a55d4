"""Runs steps on this machine: starts each one's worker, and accepts or explains its end."""

import json
import math
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from toolchain.engine.execution.capacity import Capacity, Claim, cores, memory
from toolchain.engine.execution.installer import install
from toolchain.engine.execution.launcher import Launcher, make_scratch
from toolchain.engine.files import check_room, display_path, read_note, write_json
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import input_files
from toolchain.engine.observer import Activity
from toolchain.engine.sandbox import Sandbox, log_tail
from toolchain.engine.store.local import Store
from toolchain.engine.tools import in_folder
from toolchain.engine.worker import CORES, PROGRESS, Job, Reply
from toolchain.errors import BuildError
from toolchain.records.codec import Symbol

# Relative paths keep the environment the same for every run, which reproducible output needs.
VARIABLES = {
    "PATH": "/usr/bin:/bin",
    "HOME": "../home",
    "TMPDIR": "../home",
    "PYTHONPATH": "../code",
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
# How a kernel shares a sum among threads changes its last bits. Spare cores take other samples instead.
ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "TVM_NUM", "ORT_INTRA_OP_NUM", "TF_NUM_INTRAOP")
}
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # or each copy of a model costs thousands of page faults
# What ssh, adb and containers' clients need of the user's session. Nothing else is passed on, for it may be secret.
SESSION = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR",
    "ADB_SERVER_SOCKET",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "CONTAINER_HOST",
)
# A guess at a worker's peak: its libraries, and so many copies of its model.
LIBRARY_BYTES = 600 * 2**20
MODEL_COPIES = 12


class Runner:
    """Runs steps on this machine. `run` may be called from several threads, and `folder` is this runner's own."""

    def __init__(self, store: Store, hashes: FileHashes, folder: Path) -> None:
        self._store = store
        self._hashes = hashes
        self._folder = folder
        self._sandbox = Sandbox()
        self._capacity = Capacity(cores(), memory())
        self._launchers: dict[object, Launcher] = {}
        self._mutex = threading.Lock()
        shutil.rmtree(folder, ignore_errors=True)

    def run(self, step: Step, key: str, *, log: Path, timeout: float, activity: Activity) -> Result:
        """Run a step, and take its files into the store. The caller must be the only one to run this key."""

        def wait() -> None:
            activity.progress("waiting for its turn")

        if step.tool:
            step.tool.require_isolation()
        log.parent.mkdir(parents=True, exist_ok=True)
        with self._store.turn(wait):
            install(step.environment, self._sandbox, activity)
        claim = Claim(_memory_for(step))
        while True:
            with (
                self._store.turn(wait, device=step.device, alone=step.alone),
                nullcontext() if step.device else self._capacity.admitted(claim, wait),
                self._store.scratch(key) as scratch,
            ):
                _write_job(scratch, step)
                log.unlink(missing_ok=True)
                status = self._launcher(step).run(scratch / "work", log, timeout, self._ticker(scratch, activity))
                if status != -signal.SIGKILL or not claim.had_company or self._sandbox.closed:
                    summary, warnings = _reply(scratch, status, log, timeout)
                    files = self._store.take(scratch / "out", self._hashes)
                    portable = (_without_paths(warning, step, scratch) for warning in warnings)
                    return Result(files, summary, tuple(portable))
            activity.say(
                f"A worker was killed, perhaps for want of memory, and starts again by itself: {display_path(log)}"
            )
            claim = Claim(math.inf)

    def close(self) -> None:
        """Ends every worker, and starts no more."""
        self._sandbox.close()
        with self._mutex:
            for launcher in self._launchers.values():
                launcher.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _launcher(self, step: Step) -> Launcher:
        in_session = bool(step.device or (step.tool and step.tool.in_container))
        # Some Pythons cannot start without their library path.
        inherited = ["LD_LIBRARY_PATH"]
        if in_session:
            inherited += SESSION
        elif step.tool:
            inherited.append("PATH")
        variables = VARIABLES | {name: os.environ[name] for name in inherited if name in os.environ}
        if not step.alone:
            variables |= ONE_THREAD | HUGE_PAGES
        python = step.environment.python
        preload = () if step.alone else step.environment.preload
        kind = (python, preload, in_session, *variables.items())
        with self._mutex:
            if self._sandbox.closed:
                raise BuildError("The build was interrupted.")
            if kind not in self._launchers or not self._launchers[kind].alive:
                folder = self._folder / uuid.uuid4().hex
                self._launchers[kind] = Launcher(self._sandbox, folder, python, preload, variables, network=in_session)
            return self._launchers[kind]

    def _ticker(self, scratch: Path, activity: Activity) -> Callable[[], None]:
        granted = 1

        def tick() -> None:
            nonlocal granted
            share = self._capacity.share
            if granted != share:
                granted = share
                write_json(scratch / CORES, {"cores": share})
            if progress := read_note(scratch / PROGRESS):
                activity.progress(*progress.values())
            else:
                activity.progress("working")

        return tick


def _memory_for(step: Step) -> int:
    held = replace(step, inputs={name: step.inputs.get(name) for name in step.resident})
    return LIBRARY_BYTES + MODEL_COPIES * sum(path.stat().st_size for _, path in input_files(held))


def _write_job(scratch: Path, step: Step) -> None:
    make_scratch(scratch, [*step.code, __name__])
    options = dict(step.options)
    if step.tool:
        options |= {"command": in_folder(step.tool.command or (), scratch / "work"), "version": step.tool.version}
    job = Job(worker=Symbol(step.worker), request=Symbol(step.request), inputs=step.inputs, options=options)
    (scratch / Job.FILE).write_text(json.dumps(job.to_json(), default=os.fspath))


def _reply(scratch: Path, status: int | None, log: Path, timeout: float) -> tuple[str, tuple[str, ...]]:
    if status != 0 or not (reply := Reply.find({each.name: each for each in scratch.iterdir()})):
        problem = f"{_describe_end(status, timeout)}\n{log_tail(log)}".strip()
    elif reply.error is not None:
        problem = reply.error
    elif not any(path.is_file() for path in (scratch / "out").rglob("*")):
        problem = "The worker ended without writing anything."
    else:
        return reply.summary, reply.warnings
    check_room(scratch)  # a vendor's tool may say anything of a full disk, or nothing
    raise BuildError(problem.replace(f"{Path.cwd()}/", ""), f"Log: {display_path(log)}")


def _without_paths(warning: str, step: Step, scratch: Path) -> str:
    """Replace this machine's paths in a warning by file names.

    A warning is stored under a key that holds no path, and so reaches other projects, and bundles.
    """
    if "/" not in warning:
        return warning
    names = {f"{scratch}/": ""}
    for given in step.inputs.values():
        files = {given.name: given} if isinstance(given, Path) else given or {}
        names |= {str(path): name for name, path in files.items() if str(path) in warning}
    for path in sorted(names, key=len, reverse=True):
        warning = warning.replace(path, names[path])
    return warning


def _describe_end(status: int | None, timeout: float) -> str:
    if status is None:
        return f"The worker was stopped after {timeout:g} s. If it needs longer, raise `timeout` under [project]."
    if status == -signal.SIGKILL:
        return "The worker was killed (SIGKILL), perhaps for want of memory. Run the build again to resume."
    if status < 0:
        return f"The worker crashed: {signal.strsignal(-status)} (signal {-status})."
    return f"The worker exited with status {status} before it had finished."
