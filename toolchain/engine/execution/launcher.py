"""The build's side of a fork server: starts it, and has it run workers."""

import os
import select
import socket
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from toolchain.engine.keys.code import import_root
from toolchain.engine.sandbox import GRACE, TICK, Sandbox, exit_status

SERVE = "from toolchain.engine.execution.forkserver import main; main()"


class Launcher:
    def __init__(
        self,
        sandbox: Sandbox,
        folder: Path,
        python: Path,
        preload: Sequence[str],
        variables: Mapping[str, str],
        *,
        network: bool,
    ) -> None:
        make_scratch(folder, [__name__])
        self._log = folder / "server.log"
        self._requests, theirs = socket.socketpair()
        preload = preload if sys.platform == "linux" else ()  # macOS's system libraries do not survive a fork
        with theirs:
            self._server = sandbox.start(
                [str(python), "-s", "-P", "-c", SERVE, str(theirs.fileno()), *preload],
                cwd=folder / "work",
                variables=variables,
                log=self._log,
                network=network,
                descriptors=[theirs.fileno()],
            )
        self._sandbox = sandbox

    @property
    def alive(self) -> bool:
        return self._server.poll() is None

    def run(self, work: Path, log: Path, timeout: float, tick: Callable[[], None]) -> int | None:
        """Run a worker and return its exit status: negative for a signal, None for a timeout."""
        with self._request(work, log) as lifeline:
            try:
                deadline = time.monotonic() + timeout
                while not _has_ended(lifeline, TICK):
                    if time.monotonic() > deadline:
                        return None
                    tick()
                if status := lifeline.recv(16):
                    return int(status)
            finally:
                with suppress(OSError):
                    lifeline.shutdown(socket.SHUT_WR)
                _has_ended(lifeline, GRACE)
        # No word came, so the server is at fault, or could not start.
        self.close()
        with log.open("ab") as file:
            file.write(self._log.read_bytes())
        return exit_status(self._server.wait())

    def close(self) -> None:
        self._sandbox.end(self._server)
        self._requests.close()

    def _request(self, work: Path, log: Path) -> socket.socket:
        lifeline, theirs = socket.socketpair()
        folder = os.open(work, os.O_RDONLY)
        try:
            with theirs, log.open("ab") as output, suppress(ConnectionError):
                socket.send_fds(self._requests, [b"."], [theirs.fileno(), output.fileno(), folder])
        finally:
            os.close(folder)
        return lifeline


def make_scratch(folder: Path, modules: Iterable[str]) -> None:
    """Lay out a worker's folder, with links to the packages of these modules.

    No other package is visible, since their neighbours in site-packages would clash with the toolchain's.
    """
    for name in ("out", "work", "home", "code"):
        (folder / name).mkdir(parents=True)
    for package in {name.partition(".")[0] for name in modules}:
        root = import_root(package)
        entry = package if (root / package).is_dir() else f"{package}.py"
        (folder / "code" / entry).symlink_to(root / entry)


def _has_ended(lifeline: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
