"""File operations that stay safe if the process is killed, or if another works on the same files."""

import errno
import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolchain.errors import BuildError

FULL = 2**20  # a disk with fewer free bytes counts as full


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` atomically if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (staging or path.parent) / f".{uuid.uuid4().hex}.part"
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_note(path: Path) -> dict[str, Any]:
    """Reads a JSON object that we can do without. It is empty when the file is missing or damaged."""
    try:
        note = read_json(path)
    except (OSError, ValueError, RecursionError):
        return {}
    return note if isinstance(note, dict) else {}


def files_in(folder: Path) -> dict[str, Path]:
    """Returns every file below `folder`, by relative name, in order."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return dict(sorted(found.items()))


def under(files: Mapping[str, Path], folder: str) -> dict[str, Path]:
    """Returns the files whose names start with `folder`, without that prefix."""
    return {name.removeprefix(folder): path for name, path in files.items() if name.startswith(folder)}


def copy_files(files: Mapping[str, Path], folder: Path) -> Path:
    """Copies files under their names, for a tool that reads names or may write to its input."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    return folder


def display_path(path: Path) -> str:
    """Returns a path as a person would type it from the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def check_room(folder: Path, needed: int = 0, what: str = "", variable: str = "EDGEKILN_CACHE") -> None:
    """Raises if the folder's disk is full, or lacks the `needed` bytes. `variable` moves the folder."""
    free = shutil.disk_usage(folder).free
    if free < FULL:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    if free < needed:
        raise BuildError(
            f"{what} needs about {needed / 1e6:,.0f} MB in {display_path(folder)}, and {free / 1e6:,.0f} MB are free.",
            f"Free some space, as with `edgekiln cache prune`, or set {variable} to a folder on a larger disk.",
        )


@contextmanager
def locked(path: Path, *, shared: bool = False, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Holds an advisory lock, which the system releases however the process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def error_text(error: BuildError | OSError) -> str:
    """Returns the message that a user sees for an error."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {display_path(Path(error.filename))}" if isinstance(error.filename, str) else ""
        cure = "Free some space, as with `edgekiln cache prune`. The next build resumes here."
        return f"The disk is full{where}.\n{cure}"
    if isinstance(error, OSError) and isinstance(error.filename, str):
        return f"{display_path(Path(error.filename))}: {error.strerror}."
    return str(error)
