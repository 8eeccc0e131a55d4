"""The history: a file with one run on each line, which is only ever appended to."""

import fcntl
import json
import os
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from toolchain.engine.files import display_path
from toolchain.errors import BuildError, suggest
from toolchain.records.bench import SCHEMA, BenchRun


def append(history: Path, run: BenchRun) -> None:
    history.parent.mkdir(parents=True, exist_ok=True)
    with history.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        if file.read(1) not in (b"", b"\n"):  # a crash has cut the last line short, and it must not swallow this one
            file.write(b"\n")
        file.write(json.dumps(run.to_json(), separators=(",", ":")).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read(
    history: Path, *, last: int | None = None, complain: Callable[[str], object] = lambda _: None
) -> list[BenchRun]:
    """Reads the runs, oldest first, also after a merge of two histories. A bad line costs only itself."""
    if not history.is_file():
        return []
    with history.open("rb") as file:
        lines = deque(((number, line) for number, line in enumerate(file, 1) if line.strip()), last)
    runs = {}
    for number, line in lines:
        try:
            run = json.loads(line)
            if run["schema"] > SCHEMA:
                complain(f"{display_path(history)}, line {number}, is from a newer edgekiln, and is left out.")
                continue
            runs[run["id"]] = BenchRun.from_json(run)
        except (ValueError, KeyError, TypeError, RecursionError):
            complain(f"{display_path(history)}, line {number}, is damaged, and is left out.")
    return sorted(runs.values(), key=lambda run: run.time)


def find(runs: Sequence[BenchRun], name: str) -> BenchRun:
    """Finds a run by `last` or `previous`, by a tag, which gives its latest run, or by the start of its id."""
    tags = {tag: run for run in runs for tag in run.tags}
    named = dict(zip(("last", "previous"), reversed(runs), strict=False)) | tags
    if name in named:
        return named[name]
    matching = [run for run in runs if name and run.id.startswith(name.lower())]
    if len(matching) > 1:
        raise BuildError(f"{len(matching)} runs' ids start with {name!r}.", "Give more of the id.")
    if not matching and name == "previous":
        raise BuildError("The history has only one run.", "Run `doit bench` again.")
    if not matching:
        raise BuildError(f"The history has no run {name!r}.", suggest(name, [*named, *(run.id for run in runs)]))
    return matching[0]
