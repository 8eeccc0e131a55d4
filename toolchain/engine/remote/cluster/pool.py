"""A cluster's workers: which of them may be used, what they have, and which are free."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.remote.cluster import VARIABLE, scheduler_address
from toolchain.engine.remote.cluster.connection import BEAT, Connection, WorkerLostError
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError

ARRIVAL = 30  # seconds for a first worker to join, or for one that died to be started again


class WorkerPool:
    def __init__(self, connection: Connection) -> None:
        from toolchain.engine.remote.cluster.agent import edition

        self.connection = connection
        self.refused: dict[str, str] = {}  # why, by address
        self._edition = edition(FileHashes(Path(os.devnull)))
        self._accepted: set[str] = set()
        self._last_seen = time.monotonic()
        self._greeting = threading.Lock()
        self._busy: Counter[str] = Counter()
        self._freed = threading.Condition()

    def workers(self) -> list[str]:
        """Return the addresses of the workers that run this very edgekiln."""
        with self._greeting:
            while not self.connection.threads and time.monotonic() - self._last_seen < ARRIVAL:
                self.connection.check()
                time.sleep(BEAT)
            self.connection.check()
            present = self.connection.threads.keys()
            if not present:
                raise BuildError(
                    f"The Dask scheduler at {self.connection.title} has no workers.",
                    f"Start one with `dask worker {self.connection.title}`, "
                    f"or unset {VARIABLE} to build on this machine.",
                )
            self._last_seen = time.monotonic()
            for worker, answer in self._ask(present - self._accepted - self.refused.keys(), "greet").items():
                if answer == self._edition:
                    self._accepted.add(worker)
                elif isinstance(answer, BuildError):
                    self.refused[worker] = f"it cannot run edgekiln ({answer})"
                else:
                    self.refused[worker] = f"it runs edgekiln {answer}, and this is {self._edition}"
            return sorted(present & self._accepted)

    def ask_all(self, method: str, *arguments: Any) -> dict[str, Any]:
        """Call a method on every worker, and return each one's answer, which may be a BuildError."""
        return self._ask(self.workers(), method, *arguments)

    def note_loss(self) -> None:
        self._last_seen = time.monotonic()

    @contextmanager
    def slot(self, costs: Mapping[str, int], on_wait: Callable[[], None]) -> Iterator[str | None]:
        """Reserve the cheapest of these workers that has a thread free.

        Yields None if workers came or went during the wait.
        """
        known = set(self.connection.threads)
        with self._freed:
            while not (free := [each for each in costs if self._busy[each] < self.connection.threads.get(each, 0)]):
                self.connection.check()
                if known != set(self.connection.threads) or known.isdisjoint(costs):
                    break
                on_wait()
                self._freed.wait(BEAT)
            taken = sorted(free, key=lambda each: (costs[each], self._busy[each]))[:1]
            self._busy.update(taken)
        try:
            yield taken[0] if taken else None
        finally:
            with self._freed:
                self._busy.subtract(taken)
                self._freed.notify_all()

    def _ask(self, workers: Iterable[str], method: str, *arguments: Any) -> dict[str, Any]:
        calls = {worker: self.connection.put_to(worker, method, *arguments) for worker in workers}
        answers = {}
        for worker, call in calls.items():
            try:
                answers[worker] = self.connection.answer(worker, call)
            except WorkerLostError:
                continue
            except BuildError as error:
                self.connection.check()
                answers[worker] = error
        return answers


_connecting = threading.Lock()


@cache
def _connect() -> WorkerPool | BuildError:
    try:
        return WorkerPool(Connection(scheduler_address()))
    except BuildError as error:
        return error


def worker_pool() -> WorkerPool:
    """Return the run's one pool, so that a scheduler that cannot be reached is waited for only once."""
    with _connecting:
        connected = _connect()
    if isinstance(connected, BuildError):
        raise BuildError(str(connected))
    return connected


@cache
def commonest_version(tool: Tool) -> str | None:
    """Return the version of a tool that most workers have.

    A scheduler that cannot be reached is left for a step to report.
    """
    with suppress(BuildError):
        versions = sorted(each for each in worker_pool().ask_all("version_of", tool).values() if isinstance(each, str))
        return max(reversed(versions), key=versions.count, default=None)
    return None
