"""Remembers the steps that have failed, so that a later run which does not try them again can still report them."""

from collections.abc import Container
from dataclasses import astuple
from pathlib import Path

from toolchain.engine.checksums import read_sealed, write_sealed
from toolchain.records.frozen import Frozen

FORMAT = 1


class Failure(Frozen):
    key: str  # empty if it was the plan that failed, or the verdict
    reason: str


class Failures:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.by_task: dict[str, Failure] = {}
        self._saved: dict[str, Failure] = {}

    def load(self) -> None:
        stored = read_sealed(self._path)
        tasks = stored["tasks"] if stored.get("format") == FORMAT else {}
        self.by_task = {task: Failure(*values) for task, values in tasks.items()}
        self._saved = dict(self.by_task)

    def save(self, tasks: Container[str]) -> None:
        """Writes the failures of these tasks, and forgets those of any other."""
        kept = {task: failure for task, failure in self.by_task.items() if task in tasks}
        if kept != self._saved:
            write_sealed(self._path, {"format": FORMAT, "tasks": {task: astuple(each) for task, each in kept.items()}})
