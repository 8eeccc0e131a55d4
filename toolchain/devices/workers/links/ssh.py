"""A board behind the user's own ssh, whose host key must be known."""

import math
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from toolchain.devices.requests import Access
from toolchain.devices.workers.links.base import Link
from toolchain.errors import BuildError

FILE_MARK = "edgekiln-file"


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
        if device.user:
            options["User"] = device.user
        if device.port:
            options["Port"] = device.port
        self._ssh = ["ssh", "-T", "-a", "-x", *(f"-o{key}={value}" for key, value in options.items())]

    def push(self, files: Mapping[str, Path]) -> None:
        def send(process: "subprocess.Popen[bytes]") -> None:
            assert process.stdin is not None
            with suppress(BrokenPipeError), process.stdin, tarfile.open(fileobj=process.stdin, mode="w|") as archive:
                for name, path in files.items():
                    member = tarfile.TarInfo(name)
                    member.size = path.stat().st_size
                    member.mtime = 1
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
        if process.returncode == 255:  # ssh's own failure, and not the script's
            raise self._failure(said)
        if process.returncode != 0:
            raise self._not_copied(said)

    def _command(self, script: str) -> list[str]:
        # The login shell need not be a POSIX one.
        return [*self._ssh, "--", (self.device.host or "").strip("[]"), f"exec sh -c {shlex.quote(script)}"]

    def _nearby(self, key: str, path: str) -> str:
        """Links a file into the working folder, and returns the link's name.

        ssh would split the file's own path at its spaces, and expand its % and $.
        """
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
            words = ["ssh"]
            if device.port:
                words += ["-p", device.port]
            if device.known_hosts:
                words += ["-o", f'UserKnownHostsFile="{device.known_hosts}"']
            host = (device.host or "").strip("[]")
            words.append(f"{device.user}@{host}" if device.user else host)
            return f"Its host key is not known yet. Log in once, and check the fingerprint: {shlex.join(words)}"
        if "Permission denied" in said:
            return (
                f"No password is ever asked for. Use ssh-copy-id and ssh-add, or set `identity` under {device.table}."
            )
        return super()._advice(said)
