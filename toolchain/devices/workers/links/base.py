"""A shell and a folder on a device, however it is reached."""

import shlex
import shutil
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar

from toolchain.devices.requests import Access
from toolchain.errors import BuildError, last_lines

STATUS_MARK = "edgekiln-status "
NO_FALLBACK = "To do without it, remove the table or set EDGEKILN_DEVICES."
LINES_KEPT = 40


def quote_path(path: str) -> str:
    """Quotes a path for the device's shell, which alone knows what `~` is."""
    if path.partition("/")[0] == "~":
        return '"$HOME"' + shlex.quote(path[1:] or "/")
    return shlex.quote(path)


def last_words(text: str, count: int = 4) -> str:
    """Returns the last lines that a program printed, to follow a message on lines of their own."""
    return f"\n{last_lines(text, count)}".rstrip()


class Link(ABC):
    """Holds a folder of its own on the device, between `open` and `close`."""

    default_folder: ClassVar[str] = "/tmp"

    def __init__(self, device: Access) -> None:
        self.device = device
        self.folder = ""
        self._reached = False
        self._lost = False

    @abstractmethod
    def push(self, files: Mapping[str, Path]) -> None: ...

    @abstractmethod
    def pull(self, name: str, destination: Path) -> None: ...

    @abstractmethod
    def _command(self, script: str) -> list[str]:
        """Returns the command to run here, for `script` to run in the device's sh."""

    def open(self) -> None:
        parent = self.device.folder or self.default_folder
        name = f"edgekiln-job-{uuid.uuid4().hex[:12]}"
        where = quote_path(parent if parent.startswith(("/", "~")) else f"./{parent}")
        status, text = self.shell(f'mkdir -p {where} && cd {where} && mkdir -m 700 {name} && echo "{name}$(pwd)"')
        if status != 0:
            cure = f"Set `folder` under {self.device.table}."
            raise BuildError(f"The device {self.device} has no room for a job in {parent}:{last_words(text)}", cure)
        # A login script may print too, so the name marks the line with the parent's full path.
        full_parent = text.rpartition(name)[2].splitlines()[0]
        self.folder = f"{full_parent.rstrip('/')}/{name}"

    def close(self) -> None:
        if self.folder and not self._lost:
            with suppress(BuildError):
                self.shell(f"rm -rf {shlex.quote(self.folder)}")

    def shell(self, script: str, heard: Callable[[str], bool] = lambda _: False) -> tuple[int, str]:
        """Runs a script, and returns its status and the end of its output, without the lines that `heard` took."""
        # The status is printed, since an old adbd drops it and ssh mixes it up with its own.
        command = self._command(f'{script}; echo "{STATUS_MARK}$?"')
        status = None
        lines: deque[str] = deque(maxlen=LINES_KEPT)
        with self._start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            assert process.stdout is not None
            for raw in process.stdout:
                line, ended, code = raw.decode(errors="replace").rstrip("\r\n").partition(STATUS_MARK)
                if line and not heard(line):
                    print(line)
                    lines.append(line)
                if ended and code.isdecimal():
                    status = int(code)
                    break  # a process that the runtime left behind may hold the connection open
            if status is not None:
                process.terminate()
        if status is None:
            raise self._failure("\n".join(lines))
        self._reached = True
        return status, "\n".join(lines)

    def _start(self, command: list[str], **streams: int | IO[bytes]) -> "subprocess.Popen[bytes]":
        if shutil.which(command[0]) is None:
            raise BuildError(f"The device {self.device} needs `{command[0]}`, which is not on PATH.", "Install it.")
        return subprocess.Popen(command, **streams)  # type: ignore[call-overload,no-any-return]

    def _failure(self, said: str) -> BuildError:
        self._lost = True
        if self._reached:
            cause = f"The connection to the device {self.device} was lost.{last_words(said, 2)}"
            return BuildError(
                cause, "Nothing of this job was kept. Check the board's power and link, and run it again."
            )
        return BuildError(f"The device {self.device} cannot be reached.{last_words(said, 2)}", self._advice(said))

    def _advice(self, said: str) -> str:
        return f"Check that it is on, and its `address` under {self.device.table}. {NO_FALLBACK}"

    def _not_copied(self, said: str) -> BuildError:
        self.shell("true")  # raises if it is the connection that failed
        cure = f"If {self.folder.rpartition('/')[0]} is full there, set `folder` under {self.device.table}."
        return BuildError(f"Files could not be copied to or from the device {self.device}:{last_words(said)}", cure)
