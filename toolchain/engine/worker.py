"""The worker's side of a step. Uses only the standard library, since it runs in every environment."""

import importlib
import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from toolchain.engine.files import read_json, read_note, write_json
from toolchain.errors import BuildError

T = TypeVar("T")

JOB, CORES, PROGRESS, REPLY = "job.json", "cores.json", "progress.json", "reply.json"
LIMITS = {
    MemoryError: "The step ran out of memory.\nUse fewer or smaller samples, or a machine with more.",
    RecursionError: "An input of this step is nested too deeply to be read.\nExport it again.",
}

_warnings: list[str] = []
_mailbox: Path | None = None  # None when a worker is called as a plain function


def warn(text: str) -> None:
    """Stored with the result. It is shown on every run that uses it, and goes into reports and bundles."""
    if text not in _warnings:
        _warnings.append(text)


def announce(doing: str, done: int = 0, total: int | None = None) -> None:
    if _mailbox:
        write_json(_mailbox / PROGRESS, {"doing": doing, "done": done, "total": total})


def cores() -> int:
    """How many this step may use now. It changes as other steps start and end, so no result may depend on it."""
    return int(read_note(_mailbox / CORES).get("cores", 1)) if _mailbox else 1


def tracked(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    last = 0.0
    for done, item in enumerate(items):
        if time.monotonic() - last > 0.2:
            last = time.monotonic()
            announce(doing, done, total)
        yield item


def main() -> None:
    global _mailbox
    _mailbox = Path.cwd().parent
    job = read_json(_mailbox / JOB)
    module, _, function = job["worker"].partition(":")
    inputs = {name: _paths(given) for name, given in job["inputs"].items()}
    reply: dict[str, Any]
    try:
        worker = getattr(importlib.import_module(module), function)
        reply = {"summary": worker(_mailbox / "out", **inputs, **job["options"]) or "", "warnings": _warnings}
    except SystemExit as request:  # a vendor's tool may exit, and then its status tells more
        sys.stdout.flush()
        if isinstance(request.code, str):
            print(request.code, file=sys.stderr)
        os._exit(request.code if isinstance(request.code, int) else bool(request.code))
    except Exception as error:
        traceback.print_exc()
        reply = {"error": str(error) if isinstance(error, BuildError) else LIMITS.get(type(error)) or gist(error)}
    write_json(_mailbox / REPLY, reply)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # SDKs can take seconds over their teardown, or hang in it


def gist(error: BaseException) -> str:
    """Another library's exception, short enough for a message."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {' '.join(lines[:3])}"[:500]


def _paths(given: str | dict[str, str] | None) -> Path | dict[str, Path] | None:
    if isinstance(given, dict):
        return {name: Path(path) for name, path in given.items()}
    return Path(given) if given else None
