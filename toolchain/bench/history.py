"""The history: a file with one run on each line, which is only ever appended to."""

import fcntl
import json
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

from toolchain.engine.files import shown
from toolchain.errors import BuildError, suggest

SCHEMA = 1
IDENTITY = ("sharing", "model", "position", "variant", "setup", "device", "batch", "threads", "mode")
# What every reader may count on in a measured entry.
MEASURED = {
    **dict.fromkeys(("median_ms", "p90_ms", "p99_ms", "spread", "per_second", "batch"), (int, float)),
    **dict.fromkeys(("rounds_ms", "rounds_per_second"), (list,)),
    **dict.fromkeys(("accuracy", "platform"), (dict, NoneType)),
    **dict.fromkeys(("device", "mode"), (str,)),
}

Run = dict[str, Any]
Entry = dict[str, Any]


def append(history: Path, run: Mapping[str, Any]) -> None:
    history.parent.mkdir(parents=True, exist_ok=True)
    with history.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        torn = file.read(1) not in (b"", b"\n")  # by a crash. That line must not swallow this one
        file.write(b"\n" * torn + json.dumps({"schema": SCHEMA, **run}, separators=(",", ":")).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read(history: Path, *, last: int | None = None, complain: Callable[[str], object] = lambda _: None) -> list[Run]:
    """Oldest first, also after a merge of two histories. A line that cannot be read costs only itself."""
    if not history.is_file():
        return []
    with history.open("rb") as file:
        lines = deque(((number, line) for number, line in enumerate(file, 1) if line.strip()), last)
    runs = {}
    for number, line in lines:
        try:
            run = json.loads(line)
            if run["schema"] > SCHEMA:
                complain(f"{shown(history)}, line {number}, is from a newer edgekiln, and is left out.")
                continue
            _check(run)
            runs[run["id"]] = run
        except (ValueError, KeyError, TypeError, RecursionError):
            complain(f"{shown(history)}, line {number}, is damaged, and is left out.")
    return sorted(runs.values(), key=lambda run: run["time"])


def find(runs: Sequence[Run], name: str) -> Run:
    """By `last` or `previous`, by a tag, which gives its latest run, or by the start of an id."""
    tags = {tag: run for run in runs for tag in run["tags"]}
    named = dict(zip(("last", "previous"), reversed(runs), strict=False)) | tags
    if name in named:
        return named[name]
    matching = [run for run in runs if name and run["id"].startswith(name.lower())]
    if len(matching) > 1:
        raise BuildError(f"{len(matching)} runs' ids start with {name!r}.", "Give more of the id.")
    if not matching and name == "previous":
        raise BuildError("The history has only one run.", "Run `doit bench` again.")
    if not matching:
        raise BuildError(f"The history has no run {name!r}.", suggest(name, [*named, *(run["id"] for run in runs)]))
    return matching[0]


def identity(entry: Entry) -> tuple[Any, ...]:
    """The same for one case in every run."""
    return tuple(entry.get(key) for key in IDENTITY)


def _check(run: Run) -> None:
    texts = [run["id"], run["time"], *run["tags"]]
    texts += [entry[key] for entry in run["entries"] for key in ("model", "variant", "setup", "status")]
    measured = (entry for entry in run["entries"] if entry["status"] == "measured")
    whole = all(isinstance(entry[key], kinds) for entry in measured for key, kinds in MEASURED.items())
    if not whole or not all(isinstance(each, str) for each in texts):
        raise TypeError
