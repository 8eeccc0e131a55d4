"""The connection to a Dask scheduler. No call waits on a worker or a scheduler that has gone."""

import atexit
import logging
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from toolchain.engine.remote.cluster.agent import answer
from toolchain.engine.remote.cluster.channel import BEAT, LostError
from toolchain.engine.remote.cluster.settings import VARIABLE, require_trust
from toolchain.engine.remote.extras import install_extra
from toolchain.engine.remote.threads import in_background
from toolchain.errors import BuildError

PATIENCE = 30  # seconds without a word from the scheduler
CONNECT_SECONDS = 10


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
        self.address = address
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="edgekiln")
            self.workers = frozenset(self.client.nthreads())  # their addresses
        except Exception as error:
            raise self._unreachable(str(error)) from None
        self._heard = time.monotonic()
        self._closed = False
        atexit.register(self.close)
        in_background(self._watch)

    def ask(self, workers: Iterable[str], method: str, *arguments: Any) -> dict[str, Any]:
        """Calls a method of these workers' agents, and returns each one's answer, which may be a BuildError.

        A worker that is lost meanwhile is left out.
        """
        call = partial(self.client.run, answer, method, *arguments)
        calls = {worker: in_background(partial(call, workers=[worker])) for worker in workers}
        answers = {}
        for worker, pending in calls.items():
            try:
                answers[worker] = self.result_of(pending, check=partial(self.require, worker))[worker]
            except (LostError, TimeoutError):
                continue
            except Exception as error:  # as from a worker that has no edgekiln
                self.check()
                answers[worker] = BuildError(f"{type(error).__name__}: {error}")
        return answers

    def result_of(self, pending: Future[Any], *, check: Callable[[], None]) -> Any:
        """Waits for a call to Dask, until `check` raises or the scheduler has gone."""
        while True:
            self.check()
            check()
            if wait([pending], BEAT).done:
                break
        try:
            return pending.result()
        except TimeoutError:
            raise
        except (OSError, CancelledError) as error:
            raise LostError from error
        except Exception as error:
            if self.client.status != "running":  # it is looking for its scheduler
                raise LostError from error
            raise

    def require(self, worker: str) -> None:
        if worker not in self.workers:
            raise LostError

    def check(self) -> None:
        if self._closed:
            raise BuildError("The build was interrupted.")
        if time.monotonic() - self._heard > PATIENCE or self.client.status == "closed":
            raise self._unreachable("it has stopped answering")

    def close(self) -> None:
        """Leaves the cluster. Dask then cancels this build's jobs."""
        if not self._closed:
            self._closed = True
            wait([in_background(self.client.close)], 2)

    def _watch(self) -> None:
        while not self._closed:
            with suppress(Exception):
                self.workers = frozenset(self.client.nthreads())
                self._heard = time.monotonic()
            time.sleep(BEAT)

    def _unreachable(self, why: str) -> BuildError:
        return BuildError(
            f"The Dask scheduler at {self.address} cannot be reached: {why.rstrip('.')}.",
            f"Start it, or unset {VARIABLE} to build on this machine.",
        )
