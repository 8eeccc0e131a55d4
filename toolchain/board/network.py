"""Runs a compiled file for any number of threads."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolchain.board.entries import ModelEntry
from toolchain.board.interpreter import imported
from toolchain.board.stopwatch import Stopwatch

Arrays = Sequence[Any]  # a compiled file's inputs or outputs, in its own order and types


class Network:
    def __init__(self, folder: Path, entry: ModelEntry, unit: str | None = None) -> None:
        self.cores = 1
        self.stopwatch = Stopwatch()
        self._lock = threading.Lock()
        self._runtime = imported("toolchain.runtime:Runtime")(folder, entry, unit)

    def run(self, runs: Sequence[Arrays]) -> list[Arrays]:
        """Gives the outputs for each set of inputs, in order."""
        with self._lock, self.stopwatch.timing("network"):
            return [self._runtime.run(inputs) for inputs in runs]

    def close(self) -> None:
        self._runtime.close()
