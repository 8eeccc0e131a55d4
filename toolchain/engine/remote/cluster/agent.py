"""edgekiln inside a Dask worker, with that machine's own store, toolchains, compilers and devices."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from toolchain.engine.execution.runner import Runner
from toolchain.engine.files import display_path, error_text
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.code import WorkerCode
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import Keys, Listing, differences, explain_changes
from toolchain.engine.paths import store_folder
from toolchain.engine.remote.cluster.channel import BEAT, Channel, LostError
from toolchain.engine.remote.cluster.messages import Failed, Finished, Job, Progress, Said, Started, Wanted
from toolchain.engine.store.local import Store
from toolchain.engine.tools import Tool, forget_versions
from toolchain.errors import BuildError
from toolchain.version import VERSION

DEVICE = "device:"  # starts the name of a Dask resource
LOG_BYTES = 16 * 2**20


def edition(hashes: FileHashes) -> str:
    """Returns edgekiln's version with a hash, which tells apart two checkouts whose engines differ."""
    code = Listing(WorkerCode(hashes).of(__name__))
    return f"{VERSION}+{code.sha256[:8]}"


class RemoteActivity:
    """Tells the build what its step is doing. Doing so also ends the step, once the build has gone."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._due = 0.0

    def say(self, text: str) -> None:
        self._channel.put(Said(text))

    def progress(self, doing: str, done: float = 0, total: float | None = None) -> None:
        if time.monotonic() >= self._due:
            self._channel.put(Progress(doing=doing, done=done, total=total))
            self._due = time.monotonic() + BEAT


class Agent:
    """Runs jobs on one worker. Its methods may be called from several threads."""

    def __init__(self, folder: Path, resources: Sequence[str]) -> None:
        self._folder = folder
        self._devices = {each.removeprefix(DEVICE) for each in resources if each.startswith(DEVICE)}
        self._store = Store(store_folder())
        self._hashes = FileHashes(folder / "hashes.json")
        self._runner = Runner(store=self._store, hashes=self._hashes, folder=folder / "servers")
        self._edition = edition(self._hashes)
        self._fetching = threading.Lock()

    def greet(self) -> str:
        """Tells a new build which edgekiln runs here. This call and its answer must stay the same in every version."""
        forget_versions()
        return self._edition

    def version_of(self, tool: Tool) -> str | None:
        return tool.version if tool.command else None

    def refusal(self, job: Job) -> str | None:
        """Says why a job cannot run here, if it cannot.

        This worker must arrive at the build's own key, from its own code, toolchain and compiler.
        """
        step = self._step(job)
        if step.device and step.device not in self._devices:
            return f"it does not have the device {step.device}"
        if step.tool and not step.tool.command:
            return f"it does not have {step.tool.program}"
        ours = Keys(self._hashes, self._store.hash_of).key_parts(step)
        if ours.key != job.key_parts.key:
            changes = differences(job.key_parts.spelled_out(), ours.spelled_out())
            return f"there, {explain_changes(changes)}"
        return None

    def run(self, job: Job, ticket: str, channel: Channel) -> None:
        """Runs a job, tells its build how it ended, and sends the files that the build asks for."""
        log = self._folder / f"{ticket}.log"
        try:
            with self._store.in_use(lambda: None):
                result = self._make(job, log, channel)
                finished = Finished(
                    log=_tail(log),
                    files={name: blob.name for name, blob in result.files.items()},
                    summary=result.summary,
                    warnings=result.warnings,
                )
                channel.put(finished)
                wanted = channel.expect(Wanted).hashes
                channel.send_files({sha256: self._store.blob(sha256) for sha256 in wanted})
        except (BuildError, OSError) as error:
            reason = error_text(error).removesuffix(f"\nLog: {display_path(log)}")
            channel.put(Failed(log=_tail(log), error=reason))
        finally:
            log.unlink(missing_ok=True)

    def _make(self, job: Job, log: Path, channel: Channel) -> Result:
        key = job.key_parts.key
        lock_name = f"job-{key}"  # not the key itself, which a build that shares this store holds
        with self._store.making(lock_name, lambda: None):
            result = self._store.get(key, self._hashes)
            if not (result and all(map(self._holds, result.files.values()))):
                step = self._step(job)
                self._fetch(job.files(step), lock_name, channel)
                activity = RemoteActivity(channel)
                result = self._runner.run(step, lock_name, log=log, timeout=job.timeout, activity=activity)
                # The job may have waited long since this worker accepted it, and its code is read as it runs.
                if why := self.refusal(job):
                    raise BuildError(f"The worker changed after it accepted this step: {why}.", "Build again.")
                # Only the build knows which files hold no sample, so `prune --pictures` must take them all here.
                self._store.put(key, replace(result, private=frozenset(result.files)))
            self._store.mark_used(key, result)
            return result

    def _fetch(self, inputs: dict[str, Path], lock_name: str, channel: Channel) -> None:
        with self._fetching, self._store.scratch(lock_name) as scratch:  # so that what two steps share comes once
            lacking = [sha256 for sha256, blob in inputs.items() if not self._holds(blob)]
            channel.fetch_files(lacking, scratch=scratch, store=self._store, hashes=self._hashes)
        if not all(map(self._holds, inputs.values())):
            raise BuildError("An input changed on its way to the worker.", "Build again.")

    def _step(self, job: Job) -> Step:
        return job.as_step(self._store.blob, self._folder / "locks")

    def _holds(self, blob: Path) -> bool:
        return self._store.holds(blob, self._hashes)


def _tail(log: Path) -> bytes:
    if not log.exists():
        return b""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        return file.read()


_making_agent = threading.Lock()


@cache
def _new_agent(worker: Any) -> Agent:
    return Agent(Path(worker.local_directory).absolute() / "edgekiln", list(worker.state.total_resources))


def _agent(worker: Any) -> Agent:
    with _making_agent:
        return _new_agent(worker)


async def answer(method: str, *arguments: Any, dask_worker: Any) -> Any:
    """Calls a method of the worker's agent, for `Client.run`.

    It needs none of the threads that run jobs, and keeps the worker's event loop free.
    """
    try:
        return await asyncio.to_thread(lambda: getattr(_agent(dask_worker), method)(*arguments))
    except (BuildError, OSError) as error:
        return BuildError(error_text(error))


def run_job(job: Job, ticket: str) -> None:
    """Runs a job on this worker. This is the function that Dask is given as a task, with `ticket` for its key."""
    from distributed import get_client, get_worker

    worker = get_worker()

    def while_wanted(call: Callable[[], Any]) -> Any:
        # Dask cancels the tasks of a client that is interrupted or killed, but cannot end their threads.
        if worker.state.tasks[ticket].state != "executing":
            raise LostError
        return call()

    with suppress(LostError):
        channel = Channel(get_client(), inbox=f"to {ticket}", outbox=f"from {ticket}", attempt=while_wanted)
        with closing(channel):
            channel.put(Started(worker.address))
            _agent(worker).run(job, ticket, channel)
