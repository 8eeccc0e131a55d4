"""Adds up the time that each part of a job takes, on any number of threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        """Adds the time of its block to a part's total."""
        started = perf_counter()
        yield
        taken = perf_counter() - started
        with self._lock:
            self._seconds[part] = self._seconds.get(part, 0.0) + taken

    def seconds(self) -> dict[str, float]:
        """Returns the total of each part, in the order in which they first ended."""
        with self._lock:
            return dict(self._seconds)
