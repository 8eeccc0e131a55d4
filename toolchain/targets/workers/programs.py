"""Runs a vendor's program from inside a worker, whose end also ends all that the program started."""

import shlex
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile

from toolchain.errors import last_lines


@dataclass(frozen=True)
class Exit:
    """How a program ended, and what it printed."""

    status: int | None  # negative for a signal, None for a timeout
    said: str

    def __str__(self) -> str:
        if self.status is None:
            return "did not finish in time"
        if self.status < 0:
            return f"crashed: {signal.strsignal(-self.status)} (signal {-self.status})"
        return f"exited with status {self.status}"

    @property
    def last_words(self) -> str:
        return last_lines(self.said, 3)


def run_program(command: Sequence[str], timeout: float | None = None) -> Exit:
    """Runs a command in the worker's own folder, which is all that a container sees.

    What it prints also goes to the step's log.
    """
    print(shlex.join(command), flush=True)
    status = None
    # Not a pipe, which a child that outlives the program would hold open.
    with TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(timeout)
        if status is None:
            process.terminate()  # unlike a kill, a container's client passes this on
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
        output.seek(0)
        said = output.read().decode(errors="replace")
    print(said, flush=True)
    return Exit(status=status, said=said)
