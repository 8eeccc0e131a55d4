"""The worker's side of a step. Uses only the standard library, since it runs in every environment."""

import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from toolchain.bytecode import check_bytecode_of
from toolchain.engine.files import read_note, write_json
from toolchain.errors import BuildError, summarise
from toolchain.records.codec import Files, Json, Record, Symbol

T = TypeVar("T")

CORES = "cores.json"
PROGRESS = "progress.json"
OUT_OF_RESOURCES = {
    MemoryError: "The step ran out of memory.\nUse fewer or smaller samples, or a machine with more.",
    RecursionError: "An input of this step is nested too deeply to be read.\nExport it again.",
}
# A result with this warning is neither stored nor shared.
NOT_REUSABLE = (
    "This system cannot hold your own code to the files that it declares, so its steps run in every build. "
    "Linux 5.13 or later can, with Landlock."
)

_warnings: list[str] = []
_mailbox: Path | None = None  # the step's folder, or None when a worker is called as a plain function


class Job(Record, file="job.json"):
    worker: Symbol
    request: Symbol
    inputs: Mapping[str, Path | Files | None]
    options: Json


class Reply(Record, file="reply.json"):
    summary: str = ""
    warnings: tuple[str, ...] = ()
    error: str | None = None


def warn(text: str) -> None:
    """Adds a warning to the step's result.

    It is stored, is shown on every run that uses the result, and goes into reports and bundles.
    """
    if text not in _warnings:
        _warnings.append(text)


def is_in_step() -> bool:
    """Says whether this code runs in a step, and not as a plain function."""
    return _mailbox is not None


def input_paths() -> Iterator[Path]:
    """Yields every file whose content is in this step's key."""
    if _mailbox is None:
        return
    for given in Job.read(_mailbox / Job.FILE).inputs.values():
        if isinstance(given, Path):
            yield given
        elif given is not None:
            yield from given.values()


def announce(doing: str, done: int = 0, total: int | None = None) -> None:
    """Tells the build what the step is doing, and how far it has come."""
    if _mailbox:
        write_json(_mailbox / PROGRESS, {"doing": doing, "done": done, "total": total})


def cores() -> int:
    """Returns how many cores this step may use now.

    The number changes as other steps start and end, so no result may depend on it.
    """
    return int(read_note(_mailbox / CORES).get("cores", 1)) if _mailbox else 1


def tracked(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    """Yields the items, and announces the progress through them a few times a second."""
    last = 0.0
    for done, item in enumerate(items):
        if time.monotonic() - last > 0.2:
            last = time.monotonic()
            announce(doing, done, total)
        yield item


def main() -> None:
    global _mailbox
    _mailbox = Path.cwd().parent
    job = Job.read(_mailbox / Job.FILE)
    check_bytecode_of(package.stem for package in (_mailbox / "code").iterdir())
    try:
        request = job.request.load().from_json({**job.inputs, **job.options})
        summary = job.worker.load()(_mailbox / "out", request)
        reply = Reply(summary=str(summary or ""), warnings=tuple(_warnings))
    except SystemExit as ending:  # a vendor's tool may exit, and then its status tells more
        sys.stdout.flush()
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        os._exit(ending.code if isinstance(ending.code, int) else bool(ending.code))
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, BuildError):
            reply = Reply(error=str(error))
        else:
            reply = Reply(error=OUT_OF_RESOURCES.get(type(error)) or summarise(error))
    write_json(_mailbox / Reply.FILE, reply.to_json())
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # SDKs can take seconds over their teardown, or hang in it
