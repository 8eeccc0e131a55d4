"""Runs commands so that none of their processes outlives them, or us."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from toolchain.errors import BuildError, last_lines

SUPERVISOR = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
TICK = 0.2
GRACE = 10  # seconds for a killed process to go


class Sandbox:
    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._mutex = threading.Lock()
        self.closed = False

    def run(
        self,
        command: Sequence[str],
        *,
        cwd: Path,
        variables: Mapping[str, str],
        log: Path,
        timeout: float,
        network: bool = False,
        tick: Callable[[], None] = lambda: None,
    ) -> int | None:
        """Runs a command and returns its exit status: negative for a signal, None for a timeout."""
        process = self.start(command, cwd=cwd, variables=variables, log=log, network=network)
        try:
            deadline = time.monotonic() + timeout
            while time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    return exit_status(process.wait(TICK))
                tick()
            return None
        finally:
            self.end(process)

    def start(
        self,
        command: Sequence[str],
        *,
        cwd: Path,
        variables: Mapping[str, str],
        log: Path,
        network: bool,
        descriptors: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Starts a command under a supervisor, with its output going to the log. `end` must be called for it."""
        log.parent.mkdir(parents=True, exist_ok=True)
        with self._mutex, log.open("ab") as output:
            if self.closed:
                raise BuildError("The build was interrupted.")
            # The supervisor kills the command once its stdin closes, which happens however this process ends.
            process = subprocess.Popen(
                [*SUPERVISOR, "online" if network else "offline", *command],
                cwd=cwd,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                start_new_session=True,
            )
            self._running.add(process)
        return process

    def close(self) -> None:
        """Ends all that is running, and starts nothing more."""
        with self._mutex:
            self.closed = True
        for process in list(self._running):
            self.end(process)

    def end(self, process: subprocess.Popen[bytes]) -> None:
        """Ends a process that `start` returned, with all its descendants."""
        if process not in self._running:
            return
        assert process.stdin is not None
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE)
        # In case it was the supervisor that died.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        self._running.discard(process)


def exit_status(code: int) -> int:
    """Decodes the supervisor's exit code, which tells of a signal as a shell does. A signal is negative."""
    if 128 < code < 128 + signal.NSIG:
        return 128 - code
    return code


@cache
def can_cut_network() -> bool:
    return subprocess.run([*SUPERVISOR, "probe"], stdin=subprocess.DEVNULL).returncode == 0


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 16_384))
        return last_lines(file.read().decode(errors="replace"))
