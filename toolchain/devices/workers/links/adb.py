"""A board behind the user's own adb."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from toolchain.devices.requests import Access
from toolchain.devices.workers.links.base import NO_FALLBACK, Link


class Adb(Link):
    def __init__(self, device: Access) -> None:
        super().__init__(device)
        self._adb = ["adb"]
        if device.host:
            self._adb += ["-s", device.host]

    def open(self) -> None:
        host = self.device.host
        if host and ":" in host:
            self._call(["adb", "connect", host])  # if this fails, so does the next, and says why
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
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            said = process.communicate()[0].decode(errors="replace")
        return process.returncode, said

    def _command(self, script: str) -> list[str]:
        return [*self._adb, "shell", script]

    def _advice(self, said: str) -> str:
        return f"See that `adb devices` lists it, with the serial in `address` under {self.device.table}. {NO_FALLBACK}"
