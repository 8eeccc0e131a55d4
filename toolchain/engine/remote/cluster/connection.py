"""The connection to a Dask scheduler. No call waits on a worker or a scheduler that has gone."""

import atexit
import logging
import time
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from toolchain.engine.remote.cluster import VARIABLE, require_trust
from toolchain.engine.remote.cluster.job import Job
from toolchain.engine.remote.extras import install_extra
from toolchain.engine.remote.threads import in_background
from toolchain.errors import BuildError

PATIENCE = 30  # seconds without a word from the scheduler
CONNECT_SECONDS = 10
BEAT = 0.5


class WorkerLostError(Exception):
    pass


class Connection:
    def __init__(self, address: str) -> None:
        require_trust(address)
        try:
            from distributed import Client
        except ImportError:
            raise BuildError(f"{VARIABLE} is set, and Dask is not installed.", install_extra("cluster")) from None
        for name in ("distributed", "tornado", "asyncio"):  # they report with tracebacks what we report in words
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module="distributed")
        self.title = address
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="edgekiln")
            self.threads: dict[str, int] = self._client.nthreads()  # of each worker, by its address
        except Exception as error:
            raise self._unreachable(str(error)) from None
        self._heard = time.monotonic()
        self.closed = False
        atexit.register(self.close)
        in_background(self._watch)

    def ask(self, worker: str, method: str, *arguments: Any) -> Any:
        return self.answer(worker, self.put_to(worker, method, *arguments))

    def put_to(self, worker: str, method: str, *arguments: Any) -> Future[Any]:
        """Starts a call of a method of the worker's agent."""
        from toolchain.engine.remote.cluster.agent import answer

        return in_background(lambda: self._client.run(answer, method, *arguments, workers=[worker])[worker])

    def answer(self, worker: str, call: Future[Any], tick: Callable[[], None] = lambda: None) -> Any:
        while not wait([call], BEAT).done:
            self.check(worker)
            tick()
        if isinstance(error := call.exception(), OSError | CancelledError):  # of the connection
            raise WorkerLostError from error
        if error:
            raise BuildError(f"{type(error).__name__}: {error}")
        if isinstance(answer := call.result(), BuildError):
            raise answer
        return answer

    def run(self, worker: str, name: str, ticket: str, job: Job, tick: Callable[[], None]) -> Any:
        """Runs a job as a Dask task, so that it takes its turn among those of other builds."""
        from distributed import KilledWorker

        from toolchain.engine.remote.cluster.agent import run_job

        def outcome() -> Any:
            try:
                return task.result()
            except KilledWorker as error:
                raise ConnectionError from error

        self.check(worker)
        try:
            task = self._client.submit(partial(run_job, ticket, job), key=f"{name}-{ticket}", workers=[worker])
        except Exception as error:
            raise self._unreachable(str(error)) from None
        try:
            return self.answer(worker, in_background(outcome), tick)
        finally:
            in_background(task.cancel)

    def check(self, worker: str | None = None) -> None:
        if self.closed:
            raise BuildError("The build was interrupted.")
        if time.monotonic() - self._heard > PATIENCE or self._client.status == "closed":
            raise self._unreachable("it has stopped answering")
        if worker and worker not in self.threads:
            raise WorkerLostError

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            wait([in_background(self._client.close)], 2)

    def _watch(self) -> None:
        while not self.closed:
            with suppress(Exception):
                self.threads = self._client.nthreads()
                self._heard = time.monotonic()
            time.sleep(BEAT)

    def _unreachable(self, why: str) -> BuildError:
        return BuildError(
            f"The Dask scheduler at {self.title} cannot be reached: {why.rstrip('.')}.",
            f"Start it, or unset {VARIABLE} to build on this machine.",
        )
