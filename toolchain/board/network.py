"""Runs a compiled file on all the cores of its accelerator, for any number of threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from toolchain.board.entries import ModelEntry
from toolchain.board.interpreter import imported
from toolchain.board.overlap import overlapped
from toolchain.board.runtime import Arrays, BoardRuntime, RuntimeClass
from toolchain.board.stopwatch import Stopwatch


class Network:
    """A compiled file's runtimes, of which each run borrows a free one.

    Each further runtime holds the weights again, so it is opened only when all before it are busy.
    """

    def __init__(self, folder: Path, entry: ModelEntry, unit: str | None = None) -> None:
        self.stopwatch = Stopwatch()
        runtime_class: RuntimeClass = imported("toolchain.runtime:Runtime")
        self._open = partial(runtime_class, folder, entry)
        first = self._open(unit)
        self._units = [unit, *getattr(first, "other_units", ())]
        self._runtimes = {0: first}  # by the place of their unit
        self._opening = threading.Lock()
        self._free = list(range(len(self._units))) * getattr(first, "in_flight", 1)
        self._waiting: deque[object] = deque()  # in order, or a frame would hold up the later ones that overtook it
        self._changed = threading.Condition()
        self._is_closed = False
        self.cores = len(self._free)

    def run(self, runs: Sequence[Arrays]) -> list[Arrays]:
        """Gives the outputs for each set of inputs, in order. Several are spread over the cores."""
        if len(runs) <= 1 or self.cores == 1:
            return [self._run(inputs) for inputs in runs]
        return list(overlapped(self._run, runs, workers=min(len(runs), 2 * self.cores)))

    def close(self) -> None:
        """Frees the accelerator, once the runs that have begun are done."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._free) == self.cores)
            while self._runtimes:
                self._runtimes.popitem()[1].close()

    def _run(self, inputs: Arrays) -> Arrays:
        with self._core() as place:
            runtime = self._runtime(place)
            with self.stopwatch.timing("network"):
                outputs = runtime.run(inputs)
            if getattr(runtime, "gives_new_arrays", False):
                return outputs
            return [np.array(each) for each in outputs]

    @contextmanager
    def _core(self) -> Iterator[int]:
        """Waits for a free core, and gives the place of its unit."""
        ticket = object()
        with self._changed:
            self._waiting.append(ticket)
            try:
                self._changed.wait_for(lambda: self._is_closed or (self._free and self._waiting[0] is ticket))
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
            if self._is_closed:
                raise RuntimeError("the model is closed")
            place = min(self._free)
            self._free.remove(place)
        try:
            yield place
        finally:
            with self._changed:
                self._free.append(place)
                self._changed.notify_all()

    def _runtime(self, place: int) -> BoardRuntime:
        if place not in self._runtimes:
            with self._opening:
                if place not in self._runtimes:
                    self._runtimes[place] = self._open_further(self._units[place])
        return self._runtimes[place]

    def _open_further(self, unit: str | None) -> BoardRuntime:
        try:
            return self._open(unit)
        except Exception as error:  # vendors' errors share no base class
            raise RuntimeError(
                f"a further copy of the model did not open on {unit}: {error}. If memory is short, name one `unit`"
            ) from error
