"""All that this process has seen of the file system, whichever code looked: ours, a plugin's or a library's."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from toolchain.engine.keys.digests import signature_in, tick_of

LISTING = "/"  # ends the name of a folder that was listed, and not only looked at
KERNEL = ("/proc/", "/sys/")  # they tell of cores and memory, on which no result depends
UNAUDITED = ("stat", "lstat", "access", "readlink")  # Python reports every other look to an audit hook
# After these, the process may know what no file shows.
UNTRACEABLE = ("subprocess.", "socket.", "os.system", "os.exec", "os.fork", "os.spawn", "os.posix_spawn", "os.chdir")

_stat = os.stat


class Footprint:
    """It traces from its making until `close`."""

    def __init__(self) -> None:
        self._started, self._is_open = time.time_ns(), True
        self._seen: dict[str, str] = {}  # each path's state, from just before the first look
        self._written: set[str] = set()  # replaced or touched by this process, so their last state counts
        self._originals = {name: getattr(os, name) for name in UNAUDITED}
        for name, function in self._originals.items():
            setattr(os, name, self._traced(function))
        sys.addaudithook(self._hear)

    def add(self, path: object, *, listed: bool = False) -> None:
        """Also for what was read before tracing began, since a file that is newer than that closes the footprint."""
        if not self._is_open or not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.fsdecode(path) or "."
        name = name.removesuffix(LISTING) + LISTING if listed else name
        if name in self._seen or name in self._written or name.startswith(KERNEL):
            return
        self._seen[name] = ""  # so that the look below is not traced in turn
        self._seen[name], settled = _state(name)
        if settled > self._started:
            self.close()

    def close(self) -> dict[str, str] | None:
        """For `holds`. None if it was closed before, as it is when it cannot vouch for the process."""
        was_open, self._is_open = self._is_open, False
        vars(os).update(self._originals)
        return self._seen | {name: _state(name)[0] for name in self._written} if was_open else None

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_open:
            return
        if event in ("open", "os.remove"):
            self.add(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self.add(arguments[0] or ".", listed=True)
        elif event == "os.rename":
            self._written.add(os.fsdecode(arguments[1]))
        elif event == "os.utime" and not isinstance(arguments[0], int):
            self._written.add(os.fsdecode(arguments[0]))
        elif event.startswith(UNTRACEABLE):
            self.close()

    def _traced(self, function: Callable[..., object]) -> Callable[..., object]:
        @wraps(function)
        def look(path: object, *more: object, **named: object) -> object:
            self.add(path)
            return function(path, *more, **named)

        return look


def holds(footprint: Mapping[str, str]) -> bool:
    """Whether a process that looked again would see the same."""
    return all(_state(name)[0] == state for name, state in footprint.items())


def _state(name: str) -> tuple[str, int]:
    """With the time from which any write would change it."""
    try:
        if name.endswith(LISTING):
            with os.scandir(name) as entries:
                listed = sorted((each.name, each.is_file(), each.is_dir()) for each in entries)
            return hashlib.sha256(ascii(listed).encode()).hexdigest(), 0
        status = _stat(name)
    except (OSError, ValueError) as error:
        return type(error).__name__, 0
    if stat.S_ISDIR(status.st_mode):
        return f"{status.st_dev}:{status.st_ino}:{status.st_mode}", 0
    return signature_in(status), status.st_ctime_ns + tick_of(status)
