"""What a target's `Runtime` must do, and what more it may do, to run a compiled file on a board."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.board.entries import ModelEntry
from toolchain.board.hints import Protocol

Arrays = typing.Sequence[Any]  # a compiled file's inputs or outputs, in its own order and types


class BoardRuntime(Protocol):
    """A compiled file that is loaded on its accelerator. Each target's runtime.py has such a class, `Runtime`.

    It may also have any of these, which are looked for by name:

    - `other_units`: the units on which further runtimes of the file can work beside this one.
    - `in_flight`: how many threads may be in its `run` at once.
    - `gives_new_arrays`: true if no later run overwrites its outputs.
    - `objections()`: sentences that say why this machine does not suit the file.
    - `profile()`: each layer's time.
    - The method of `StreamingRuntime`, or that of `RemoteRuntime`.
    """

    def run(self, inputs: Arrays) -> Arrays:
        """Runs the file once."""

    def describe(self) -> Mapping[str, object]:
        """Returns the runtime's `name` and `version`, and whatever else a timing depends on."""

    def close(self) -> None:
        """Frees the accelerator."""


class StreamingRuntime(BoardRuntime, Protocol):
    """A runtime that has a pipeline of its own."""

    def stream(self, inputs: Iterable[Arrays]) -> Iterator[Arrays]:
        """Yields the outputs for each set of inputs, in order, with several under way at once."""


class RemoteRuntime(BoardRuntime, Protocol):
    """A runtime whose file runs on another machine. Its description then has `remote`."""

    def time(self, inputs: Arrays, repeat: int) -> list[float]:
        """Returns the seconds of each run, by the clock of the machine that runs the file."""


class RuntimeClass(Protocol):
    """What opens a `BoardRuntime`."""

    def __call__(self, folder: Path, artifact: ModelEntry, unit: str | None) -> BoardRuntime:
        """Loads the artifact's file from a folder. `unit` chooses an accelerator or its cores."""
