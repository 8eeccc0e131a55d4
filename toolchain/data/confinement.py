"""Keeps the user's code to the files that are in its step's key.

The kernel refuses every other read, whether Python or C makes it. Code may take a refusal for a file that is optional,
and go on without it. So what it asks for through Python or OpenCV is also noted, and fails the step by name.
"""

import os
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.engine import landlock, worker

# What Python and its libraries need of the system. /usr as a whole would include projects, as in containers.
SYSTEM = (
    "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/proc", "/sys",
    "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo",
    "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd",
)  # fmt: skip
# These answer a refused read with None or an empty object, and raise nothing.
OPENCV_READERS = (
    "imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount", "haveImageReader",
    "CascadeClassifier", "FileStorage", "VideoCapture", "readOpticalFlow",
)  # fmt: skip


class Access(NamedTuple):
    """A path that the user's code has read, listed or looked for."""

    path: str
    is_listing: bool


_asked_for: ContextVar[list[Access]] = ContextVar("asked_for")


class UndeclaredReadError(Exception):
    """The user's code has read, or looked for, a file that is in no key."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


class Confinement:
    """Runs functions on a thread of their own, so that the rest of the worker is not limited with them."""

    def __init__(self, declared: Collection[Path], copies: Path) -> None:
        """Limits a new thread to the `declared` files, each of which has a copy in the folder `copies`."""
        _watch_python()
        if any(b"cv2" in path.read_bytes() for path in declared if path.suffix == ".py"):  # it is slow to import
            _watch_opencv()
        self._scratch = Path.cwd().parent.resolve()
        self._copies = copies.resolve()
        self._folders = _toolchain_folders(self._scratch)
        self._files = {path.resolve() for path in (*declared, *worker.input_paths())}
        self._parents = {parent for path in (*self._files, *self._folders, self._scratch) for parent in path.parents}
        self._thread = ThreadPoolExecutor(max_workers=1)
        readable = [*self._files, *self._folders, self._scratch]
        if worker.is_in_step():
            is_restricted = self._thread.submit(landlock.restrict_reading, readable).result()
            if not is_restricted:
                worker.warn(worker.NOT_REUSABLE)

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """Calls the function. An undeclared read is raised in place of its result, or of its own error."""
        asked_for: list[Access] = []

        def watched() -> Any:
            _asked_for.set(asked_for)
            return function(*arguments, **named)

        try:
            return self._thread.submit(watched).result()
        finally:
            given = {each.resolve() for each in arguments if isinstance(each, Path)}
            for access in dict.fromkeys(asked_for):
                path = Path(os.path.realpath(access.path))
                if path not in given and not self._is_keyed(path, listed=access.is_listing):
                    raise UndeclaredReadError(access.path)

    def _is_keyed(self, path: Path, *, listed: bool) -> bool:
        """Tells whether the key covers what the code finds at this path, or fails to find."""
        if path in self._files or any(map(path.is_relative_to, self._folders)):
            return True
        if path in self._parents and not listed:
            return True
        if not path.is_relative_to(self._scratch):
            return False
        if path.exists() or path.suffix == ".pyc" or path.is_relative_to(self._scratch / "home"):
            return True
        # It is missing here, but may be in the project. Only a declared folder may lack a file, such as one mask.
        return self._copies in path.parent.parents and path.parent.is_dir()


def _toolchain_folders(scratch: Path) -> set[Path]:
    folders = [Path(each) for each in (*SYSTEM, *sys.path, *os.environ.get("LD_LIBRARY_PATH", "").split(":")) if each]
    folders += [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("bin", "lib", "lib64")]
    folders += [Path(sys.prefix, "pyvenv.cfg"), *scratch.glob("code/*")]  # links to edgekiln and any plugin
    resolved = {folder.resolve() for folder in folders}
    return {folder for folder in resolved if not folder.is_relative_to(scratch)}


def _note(path: object, *, listed: bool = False) -> None:
    asked_for = _asked_for.get(None)
    if asked_for is not None and isinstance(path, str | bytes | os.PathLike):
        asked_for.append(Access(os.fsdecode(path), is_listing=listed))


def _forget(path: str | bytes | os.PathLike[str]) -> None:
    """Forgets a temporary file in the working folder. It would be missing by the end of the call, and so suspect."""
    asked_for = _asked_for.get(None)
    name = os.fsdecode(path)
    if asked_for and Path(name).absolute().is_relative_to(Path.cwd()):
        asked_for[:] = [each for each in asked_for if each.path != name]


@cache
def _watch_python() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & os.O_ACCMODE != os.O_WRONLY:
            _note(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            _note(arguments[0], listed=True)
        elif event == "sqlite3.connect" and (database := os.fsdecode(arguments[0])) not in ("", ":memory:"):
            _note(database.removeprefix("file:").partition("?")[0])
        elif event in ("os.remove", "os.rmdir", "os.rename"):
            _forget(arguments[0])

    sys.addaudithook(hear)
    os.stat = _noting(os.stat)  # `exists` and its kin raise no audit event


@cache
def _watch_opencv() -> None:
    try:
        import cv2
    except ImportError:  # the user's own import will say so
        return
    for name in OPENCV_READERS:
        if hasattr(cv2, name):
            setattr(cv2, name, _noting(getattr(cv2, name)))


def _noting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function whose first argument is a path, so that the path is noted."""

    @wraps(function)
    def noted(*arguments: Any, **named: Any) -> Any:
        _note(arguments[0] if arguments else named.get("filename"))
        return function(*arguments, **named)

    return noted
