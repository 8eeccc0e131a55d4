"""Ways to a device's shell and files. They drive the user's own ssh and adb, so that their settings hold."""

import math
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar

from toolchain.devices.access import Access
from toolchain.engine.files import lay_out
from toolchain.errors import BuildError

STATUS_MARK, FILE_MARK = "edgekiln-status ", "edgekiln-file"
NO_FALLBACK = "To do without it, remove the table or set EDGEKILN_DEVICES."
LINES_KEPT = 40


def quote_path(path: str) -> str:
    """For the device's shell, which alone knows what `~` is."""
    return '"$HOME"' + shlex.quote(path[1:] or "/") if path.partition("/")[0] == "~" else shlex.quote(path)


def last_words(text: str, count: int = 4) -> str:
    lines = [line.strip()[:300] for line in text.splitlines() if line.strip()]
    return "".join(f"\n  {line}" for line in lines[-count:])


class Link(ABC):
    """Holds a folder of its own on the device, between `open` and `close`."""

    default_folder: ClassVar[str] = "/tmp"

    def __init__(self, device: Access) -> None:
        self.device, self.folder = device, ""
        self._reached = self._lost = False

    @abstractmethod
    def push(self, files: Mapping[str, Path]) -> None: ...

    @abstractmethod
    def pull(self, name: str, destination: Path) -> None: ...

    @abstractmethod
    def _command(self, script: str) -> list[str]:
        """What to run here, for `script` to run in the device's sh."""

    def open(self) -> None:
        parent, name = self.device.folder or self.default_folder, f"edgekiln-job-{uuid.uuid4().hex[:12]}"
        where = quote_path(parent if parent.startswith(("/", "~")) else f"./{parent}")
        status, text = self.shell(f'mkdir -p {where} && cd {where} && mkdir -m 700 {name} && echo "{name}$(pwd)"')
        if status != 0:
            cure = f"Set `folder` under {self.device.table}."
            raise BuildError(f"The device {self.device} has no room for a job in {parent}:{last_words(text)}", cure)
        self.folder = f"{text.rpartition(name)[2].splitlines()[0].rstrip('/')}/{name}"

    def close(self) -> None:
        if self.folder and not self._lost:
            with suppress(BuildError):
                self.shell(f"rm -rf {shlex.quote(self.folder)}")

    def shell(self, script: str, heard: Callable[[str], bool] = lambda _: False) -> tuple[int, str]:
        """Its status, and the end of what it printed, without the lines that `heard` has taken."""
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


class Local(Link):
    """A process of its own all the same, since a vendor's runtime may crash."""

    default_folder = "."

    def push(self, files: Mapping[str, Path]) -> None:
        lay_out(files, Path(self.folder))

    def pull(self, name: str, destination: Path) -> None:
        shutil.move(Path(self.folder, name), destination)

    def _command(self, script: str) -> list[str]:
        # These are set for workers, and would mislead the user's own Python.
        return ["/bin/sh", "-c", f"unset PYTHONPATH CUDA_VISIBLE_DEVICES TMPDIR; {script}"]


class Ssh(Link):
    def __init__(self, device: Access) -> None:
        super().__init__(device)
        options = {
            "BatchMode": "yes",
            "StrictHostKeyChecking": "yes",
            "NoHostAuthenticationForLocalhost": "no",
            "UpdateHostKeys": "no",
            "ClearAllForwardings": "yes",
            "RemoteCommand": "none",
            "ControlMaster": "no",
            "ConnectTimeout": math.ceil(device.timeout),
            "ServerAliveInterval": math.ceil(device.timeout / 4),
            "ServerAliveCountMax": 3,
        }
        if device.identity:
            options |= {"IdentityFile": self._nearby("identity", device.identity), "IdentitiesOnly": "yes"}
        if device.known_hosts:
            options["UserKnownHostsFile"] = self._nearby("known_hosts", device.known_hosts)
            options |= {"GlobalKnownHostsFile": os.devnull, "ControlPath": "none"}
        options |= {key: value for key, value in (("User", device.user), ("Port", device.port)) if value}
        self._ssh = ["ssh", "-T", "-a", "-x", *(f"-o{key}={value}" for key, value in options.items())]

    def push(self, files: Mapping[str, Path]) -> None:
        def send(process: "subprocess.Popen[bytes]") -> None:
            assert process.stdin is not None
            with suppress(BrokenPipeError), process.stdin, tarfile.open(fileobj=process.stdin, mode="w|") as archive:
                for name, path in files.items():
                    member = tarfile.TarInfo(name)
                    member.size, member.mtime = path.stat().st_size, 1
                    with path.open("rb") as file:
                        archive.addfile(member, file)

        folder = shlex.quote(self.folder)
        unpack = f"cd {folder} && tar -xf - || {{ rm -rf {folder}; exit 1; }}"
        self._transfer(unpack, send, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def pull(self, name: str, destination: Path) -> None:
        def receive(process: "subprocess.Popen[bytes]") -> None:
            assert process.stdout is not None
            for line in process.stdout:  # a login script may print something first
                if line.endswith(f"{FILE_MARK}\n".encode()):
                    break
            with destination.open("wb") as file:
                shutil.copyfileobj(process.stdout, file)

        script = f"echo {FILE_MARK} && cat {shlex.quote(f'{self.folder}/{name}')}"
        self._transfer(script, receive, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def _transfer(self, script: str, move: "Callable[[subprocess.Popen[bytes]], None]", **streams: int) -> None:
        with tempfile.TemporaryFile() as errors:
            with self._start(self._command(script), stderr=errors, **streams) as process:
                move(process)
            errors.seek(0)
            said = errors.read().decode(errors="replace")
        if process.returncode != 0:
            raise self._failure(said) if process.returncode == 255 else self._not_copied(said)

    def _command(self, script: str) -> list[str]:
        # The login shell need not be a POSIX one.
        return [*self._ssh, "--", (self.device.host or "").strip("[]"), f"exec sh -c {shlex.quote(script)}"]

    def _nearby(self, key: str, path: str) -> str:
        """ssh would split a path at its spaces, and expand its % and $. A link has a name without them."""
        file = Path(path).expanduser()
        if not file.is_file():
            raise BuildError(f"models.toml: {file} is not a file.", f"Correct `{key}` under {self.device.table}.")
        for suffix in ("", ".pub", "-cert.pub"):
            Path(key + suffix).unlink(missing_ok=True)
            if Path(f"{file}{suffix}").exists():
                Path(key + suffix).symlink_to(f"{file}{suffix}")
        return key

    def _advice(self, said: str) -> str:
        device = self.device
        if "IDENTIFICATION HAS CHANGED" in said:
            return (
                "Its host key is not the one on record, so this may be another machine. "
                "If you have reinstalled the board, replace its key in known_hosts."
            )
        if "Host key verification failed" in said:
            words = ["ssh", *(["-p", device.port] if device.port else [])]
            words += ["-o", f'UserKnownHostsFile="{device.known_hosts}"'] if device.known_hosts else []
            words.append("@".join(filter(None, (device.user, (device.host or "").strip("[]")))))
            return f"Its host key is not known yet. Log in once, and check the fingerprint: {shlex.join(words)}"
        if "Permission denied" in said:
            return (
                f"No password is ever asked for. Use ssh-copy-id and ssh-add, or set `identity` under {device.table}."
            )
        return super()._advice(said)


class Adb(Link):
    def __init__(self, device: Access) -> None:
        super().__init__(device)
        self._adb = ["adb", *(["-s", device.host] if device.host else [])]

    def open(self) -> None:
        if ":" in (self.device.host or ""):
            self._call(["adb", "connect", self.device.host or ""])  # if this fails, so does the next, and says why
        super().open()

    def push(self, files: Mapping[str, Path]) -> None:
        for name, path in files.items():
            self._copy("push", str(path.resolve()), f"{self.folder}/{name}")

    def pull(self, name: str, destination: Path) -> None:
        self._copy("pull", f"{self.folder}/{name}", str(destination.resolve()))

    def _copy(self, *words: str) -> None:
        status, said = self._call([*self._adb, *words])
        if status != 0:
            raise self._not_copied(said)

    def _call(self, command: list[str]) -> tuple[int, str]:
        with self._start(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            said = process.communicate()[0].decode(errors="replace")
        return process.returncode, said

    def _command(self, script: str) -> list[str]:
        return [*self._adb, "shell", script]

    def _advice(self, said: str) -> str:
        return f"See that `adb devices` lists it, with the serial in `address` under {self.device.table}. {NO_FALLBACK}"


# A TVM RPC server has no shell. The agent runs here, and its runtime speaks to the server.
LINKS: dict[str, type[Link]] = {"local": Local, "ssh": Ssh, "adb": Adb, "rpc": Local}
