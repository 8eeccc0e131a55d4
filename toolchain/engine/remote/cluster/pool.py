"""A cluster's workers: which of them run this very edgekiln, and which programs they have."""

import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.remote.cluster.agent import edition
from toolchain.engine.remote.cluster.channel import BEAT
from toolchain.engine.remote.cluster.connection import Connection
from toolchain.engine.remote.cluster.settings import VARIABLE, scheduler_address
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError

ARRIVAL = 30  # seconds for a first worker to join, or for one that died to be started again


class WorkerPool:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.refused: dict[str, str] = {}  # why, by address
        self._edition = edition(FileHashes(Path(os.devnull)))
        self._accepted: set[str] = set()
        self._last_seen = time.monotonic()
        self._greeting = threading.Lock()

    def workers(self) -> list[str]:
        """Returns the addresses of the workers that run this very edgekiln."""
        with self._greeting:
            present = self._await_a_worker()
            newcomers = present - self._accepted - self.refused.keys()
            for worker, answer in self.connection.ask(newcomers, "greet").items():
                if answer == self._edition:
                    self._accepted.add(worker)
                elif isinstance(answer, BuildError):
                    self.refused[worker] = f"it cannot run edgekiln ({answer})"
                else:
                    self.refused[worker] = f"it runs edgekiln {answer}, and this is {self._edition}"
            return sorted(present & self._accepted)

    def note_loss(self) -> None:
        """Starts the time in which a worker that died may come back."""
        self._last_seen = time.monotonic()

    def _await_a_worker(self) -> frozenset[str]:
        connection = self.connection
        while not connection.workers and time.monotonic() - self._last_seen < ARRIVAL:
            connection.check()
            time.sleep(BEAT)
        connection.check()
        if not connection.workers:
            raise BuildError(
                f"The Dask scheduler at {connection.address} has no workers.",
                f"Start one with `dask worker {connection.address}`, or unset {VARIABLE} to build on this machine.",
            )
        self._last_seen = time.monotonic()
        return connection.workers


_connecting = threading.Lock()


@cache
def _connect() -> WorkerPool | BuildError:
    try:
        return WorkerPool(Connection(scheduler_address()))
    except BuildError as error:
        return error


def worker_pool() -> WorkerPool:
    """Returns the run's one pool, so that a scheduler that cannot be reached is waited for only once."""
    with _connecting:
        connected = _connect()
    if isinstance(connected, BuildError):
        raise BuildError(str(connected))
    return connected


@cache
def commonest_version(tool: Tool) -> str | None:
    """Returns the version of a tool that most workers have.

    A scheduler that cannot be reached is left for a step to report.
    """
    with suppress(BuildError):
        pool = worker_pool()
        answers = pool.connection.ask(pool.workers(), "version_of", tool)
        newest_first = sorted((each for each in answers.values() if isinstance(each, str)), reverse=True)
        return max(newest_first, key=newest_first.count, default=None)
    return None
