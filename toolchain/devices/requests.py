"""The arguments of the workers that use a device."""

from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record
from toolchain.validate.requests import Storing


class Access(Record):
    """All that a worker is told about a device."""

    name: str
    kind: str
    place: str  # for messages
    host: str | None = None  # for adb, the serial
    port: str | None = None
    user: str | None = None
    python: str | None = None
    unit: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    identity: str | None = None
    known_hosts: str | None = None
    timeout: float = 20
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.place})"

    @property
    def table(self) -> str:
        return f"[devices.{self.name}]"


class OnDevice(Request):
    device: Access
    agent: Files  # the modules of the script, in order
    files: Files


class Infer(OnDevice, Storing, worker=".workers.infer:infer"):
    artifact: Path
    samples: Path
