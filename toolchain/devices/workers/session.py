"""A session on a device: the agent and the files go there, jobs are run, and nothing is left behind."""

import json
import re
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from toolchain.board.agent.serving import JOB_FILE, MESSAGE_MARK, RESULT_FILE
from toolchain.board.script import MAIN, join
from toolchain.devices.requests import OnDevice
from toolchain.devices.workers.links import LINKS
from toolchain.devices.workers.links.base import NO_FALLBACK, Link, last_words, quote_path
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.records.codec import Files, Json

SCRIPT = "edgekiln_agent.py"
QUIET = {"ORT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


class MissingModuleError(BuildError):
    """The device's Python lacks numpy or the runtime."""


class DeviceSession:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._device = link.device
        self.pull = link.pull

    def push(self, job: Json, files: Mapping[str, Path]) -> None:
        """Copies a job and its files to the device. `job` is the argument of the agent's function."""
        announce(f"copying to {self._device.name}")
        write_json(Path(JOB_FILE), job)
        self._link.push({**files, JOB_FILE: Path(JOB_FILE)})

    def run(self, variables: Mapping[str, str] | None = None) -> Any:
        """Runs the job in a new process, and returns its answer."""
        device = self._device
        python = device.python or ("python3" if device.kind in ("ssh", "adb") else sys.executable)
        serial = {"ANDROID_SERIAL": device.host} if device.kind == "rknn" and device.host else {}
        settings = QUIET | serial | device.variables | dict(variables or {})
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items())
        start = f"export {exports} && {quote_path(python)} {SCRIPT} && test -f {RESULT_FILE}"
        status, said = self._link.shell(
            f"cd {shlex.quote(self._link.folder)} && rm -f {RESULT_FILE} && {start}", _heard
        )
        if status != 0:
            raise self._explain_end(status, said, python)
        self.pull(RESULT_FILE, Path(RESULT_FILE))
        result = read_json(Path(RESULT_FILE))
        if "error" in result:
            raise self._explain(result["error"], python, "failed")
        return result["answer"]

    def _explain_end(self, status: int, said: str, python: str) -> BuildError:
        device = self._device
        if status in (126, 127):
            cause = f"The device {device} cannot run {python}:{last_words(said, 1)}"
            return BuildError(cause, f"Set `python` under {device.table} to a Python 3.7 or newer there.")
        if 128 < status < 128 + signal.NSIG:
            cause = f"The runtime on the device {device} crashed: {signal.strsignal(status - 128)}.{last_words(said)}"
            if status - 128 == signal.SIGKILL:
                return BuildError(cause, "It may lack memory.")
            return BuildError(cause, "Check that it suits the driver and the file.")
        return self._explain(said, python, "ended before it had finished")

    def _explain(self, said: str, python: str, outcome: str) -> BuildError:
        device = self._device
        if missing := re.search(r"No module named '([^']+)'\s*$", said):
            cure = f"Install it there, or set `python` under {device.table}."
            return MissingModuleError(f"On the device {device}, {python} has no module {missing[1]}.", cure)
        if said.startswith("ConnectionError: "):
            cure = f"Check the device, and its `address` under {device.table}. {NO_FALLBACK}"
            return BuildError(f"The device {device} does not answer.{last_words(said.partition(': ')[2])}", cure)
        return BuildError(f"The job on the device {device} {outcome}.{last_words(said)}")


@contextmanager
def open_session(request: OnDevice, files: Files) -> Iterator[DeviceSession]:
    """Connects to the request's device, copies the agent and the files there, and removes them afterwards."""
    device = request.device
    announce(f"connecting to {device.name}")
    Path(SCRIPT).write_text(join(*request.agent.values()) + MAIN, encoding="utf-8")
    with closing(LINKS[device.kind](device)) as link:
        link.open()
        announce(f"copying to {device.name}")
        link.push({SCRIPT: Path(SCRIPT), **files})
        yield DeviceSession(link)


def _heard(line: str) -> bool:
    """Passes on the progress that a line from the agent tells of, and says whether it was such a line."""
    with suppress(ValueError, TypeError):  # the runtime may have printed into the middle of it
        announce(**json.loads(line.partition(MESSAGE_MARK)[2]))
    return MESSAGE_MARK in line
