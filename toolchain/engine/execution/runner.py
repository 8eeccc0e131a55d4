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
from toolchain.engine.execution.launcher import Launcher, WorkerStarter, make_scratch
from toolchain.engine.execution.setups import Setup, setup_for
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
        self._launchers: dict[Setup, Launcher] = {}
        self._mutex = threading.Lock()
        shutil.rmtree(folder, ignore_errors=True)

    def run(self, step: Step, key: str, *, log: Path, timeout: float, activity: Activity) -> Result:
        """Runs a step, and takes its files into the store. The caller must be the only one to run this key."""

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
                may_have_lacked_memory = status == -signal.SIGKILL and claim.had_company and not self._sandbox.closed
                if not may_have_lacked_memory:
                    reply = _reply(scratch, status, log, timeout)
                    return Result(
                        files=self._store.take(scratch / "out", self._hashes),
                        summary=reply.summary,
                        warnings=tuple(_without_paths(warning, step, scratch) for warning in reply.warnings),
                    )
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

    def _launcher(self, step: Step) -> WorkerStarter:
        setup = setup_for(step)
        with self._mutex:
            if self._sandbox.closed:
                raise BuildError("The build was interrupted.")
            if setup not in self._launchers or not self._launchers[setup].alive:
                self._launchers[setup] = Launcher(
                    sandbox=self._sandbox, folder=self._folder / uuid.uuid4().hex, setup=setup
                )
            return self._launchers[setup]

    def _ticker(self, scratch: Path, activity: Activity) -> Callable[[], None]:
        """Returns a function that tells a running worker its share of the cores, and shows its progress."""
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
    """Returns a guess at the most bytes that a step's worker will hold."""
    held = replace(step, inputs={name: step.inputs.get(name) for name in step.resident})
    return LIBRARY_BYTES + MODEL_COPIES * sum(path.stat().st_size for _, path in input_files(held))


def _write_job(scratch: Path, step: Step) -> None:
    make_scratch(scratch, [*step.code, __name__])
    options = dict(step.options)
    if step.tool:
        options |= {"command": in_folder(step.tool.command or (), scratch / "work"), "version": step.tool.version}
    job = Job(worker=Symbol(step.worker), request=Symbol(step.request), inputs=step.inputs, options=options)
    (scratch / Job.FILE).write_text(json.dumps(job.to_json(), default=os.fspath))


def _reply(scratch: Path, status: int | None, log: Path, timeout: float) -> Reply:
    """Returns the reply of a worker that succeeded, or raises an error that says how it failed."""
    if status != 0 or not (reply := Reply.find({each.name: each for each in scratch.iterdir()})):
        problem = f"{_describe_end(status, timeout)}\n{log_tail(log)}".strip()
    elif reply.error is not None:
        problem = reply.error
    elif not any(path.is_file() for path in (scratch / "out").rglob("*")):
        problem = "The worker ended without writing anything."
    else:
        return reply
    check_room(scratch)  # a vendor's tool may say anything of a full disk, or nothing
    raise BuildError(problem.replace(f"{Path.cwd()}/", ""), f"Log: {display_path(log)}")


def _without_paths(warning: str, step: Step, scratch: Path) -> str:
    """Replaces this machine's paths in a warning by file names.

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
