"""edgekiln inside a Dask worker, with that machine's own store, toolchains, compilers and devices."""

import asyncio
import shutil
import threading
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from toolchain.engine.execution.runner import Runner
from toolchain.engine.files import display_path, error_text
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.code import WorkerCode
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import Keys, Listing, differences, explain_changes
from toolchain.engine.paths import store_folder
from toolchain.engine.remote.cluster.chunks import Chunk, pack, unpack
from toolchain.engine.remote.cluster.job import Job, Offer, Outcome
from toolchain.engine.store.local import Store
from toolchain.engine.tools import Tool, forget_versions
from toolchain.errors import BuildError
from toolchain.version import VERSION

DEVICE = "device:"  # starts the name of a Dask resource
LEASE = 60  # seconds for which a job outlives the last word from its build
LOG_BYTES = 16 * 2**20


def edition(hashes: FileHashes) -> str:
    """Return edgekiln's version with a hash, which tells apart two checkouts whose engines differ."""
    return f"{VERSION}+{Listing(WorkerCode(hashes).of(__name__)).sha256[:8]}"


class Lease:
    """A job's activity, kept for its build to collect. The job ends once the build stops coming."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.state: tuple[str, float, float | None] = ("waiting for its turn", 0, None)
        self.expires = time.monotonic() + LEASE
        self.cancelled = False  # for good: a poll that was already on its way may still renew the lease

    def say(self, text: str) -> None:
        self.lines.append(text)

    def progress(self, doing: str, done: float = 0, total: float | None = None) -> None:
        self.state = doing, done, total
        if self.cancelled or time.monotonic() > self.expires:
            raise BuildError("The worker lost touch with this build, and ended the step.")


class Agent:
    def __init__(self, folder: Path, resources: Sequence[str]) -> None:
        self._folder = folder
        self._devices = {each.removeprefix(DEVICE) for each in resources if each.startswith(DEVICE)}
        self._store = Store(store_folder())
        self._hashes = FileHashes(folder / "hashes.json")
        self._runner = Runner(self._store, self._hashes, folder / "servers")
        self._edition = edition(self._hashes)
        self._leases: dict[str, Lease] = {}

    def greet(self) -> str:
        """Tell a new build which edgekiln runs here. This call and its answer must stay the same in every version."""
        forget_versions()
        return self._edition

    def version_of(self, tool: Tool) -> str | None:
        return tool.version if tool.command else None

    def consider(self, job: Job) -> Offer:
        """Refuse a job, or say which of its inputs are lacking here.

        This worker must arrive at the build's own key, from its own code, toolchain and compiler.
        """
        step = self._step(job)
        if step.device and step.device not in self._devices:
            return Offer(f"it does not have the device {step.device}")
        if step.tool and not step.tool.command:
            return Offer(f"it does not have {step.tool.program}")
        ours = Keys(self._hashes, self._store.hash_of).key_parts(step)
        if ours.key != job.key_parts.key:
            return Offer(f"there, {explain_changes(differences(job.key_parts.spelled_out(), ours.spelled_out()))}")
        inputs = {} if self._result(job) else job.files(step)
        return Offer(lacking=frozenset(sha256 for sha256, blob in inputs.items() if not self._holds(blob)))

    def receive(self, ticket: str, chunk: Chunk, contents: Sequence[bytes], is_last: bool) -> None:
        inbox = self._store.inbox(ticket)
        try:
            unpack(chunk, contents, inbox)
            if is_last:
                self._store.take(inbox, self._hashes)
        except OSError:
            is_last = True
            raise
        finally:
            if is_last:
                shutil.rmtree(inbox, ignore_errors=True)

    def send(self, chunk: Chunk) -> list[bytes]:
        return pack(chunk, {sha256: self._store.blob(sha256) for sha256, _, _ in chunk})

    def poll(self, ticket: str) -> tuple[list[str], tuple[str, float, float | None]]:
        lease = self._leases.get(ticket, Lease())
        lease.expires = time.monotonic() + LEASE
        return [lease.lines.pop(0) for _ in range(len(lease.lines))], lease.state

    def cancel(self, tickets: Sequence[str]) -> None:
        for ticket in tickets:
            self._leases.get(ticket, Lease()).cancelled = True

    def run(self, ticket: str, job: Job) -> Outcome | None:
        """Run a job and return its outcome, or None if its inputs are not all here."""
        lease = self._leases[ticket] = Lease()
        step = self._step(job)
        log = self._folder / f"{ticket}.log"
        name = f"job-{job.key_parts.key}"  # not the key itself, which a build that shares this store holds
        try:
            with self._store.in_use(lambda: None), self._store.making(name, lambda: None):
                if not (result := self._result(job)):
                    if not all(map(self._holds, job.files(step).values())):
                        return None
                    result = self._runner.run(step, name, log=log, timeout=job.timeout, activity=lease)
                    self._store.put(job.key_parts.key, result)
                self._store.mark_used(job.key_parts.key, result)
                files = {name: blob.name for name, blob in result.files.items()}
                sizes = {blob.name: blob.stat().st_size for blob in result.files.values()}
                return Outcome(
                    log=_tail(log), files=files, sizes=sizes, summary=result.summary, warnings=result.warnings
                )
        except (BuildError, OSError) as error:
            return Outcome(log=_tail(log), error=error_text(error).removesuffix(f"\nLog: {display_path(log)}"))
        finally:
            del self._leases[ticket]
            log.unlink(missing_ok=True)

    def _step(self, job: Job) -> Step:
        return job.as_step(self._store.blob, self._folder / "locks")

    def _result(self, job: Job) -> Result | None:
        result = self._store.get(job.key_parts.key, self._hashes)
        return result if result and all(map(self._holds, result.files.values())) else None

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
    """Call a method of the worker's agent, for `Client.run`.

    It needs none of the threads that run jobs, and keeps the worker's event loop free.
    """
    try:
        return await asyncio.to_thread(lambda: getattr(_agent(dask_worker), method)(*arguments))
    except (BuildError, OSError) as error:
        return BuildError(error_text(error))


def run_job(ticket: str, job: Job) -> Outcome | None:
    """Run a job on this worker. This is the function that Dask is given as a task."""
    return _agent(get_worker()).run(ticket, job)
