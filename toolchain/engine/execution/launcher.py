"""The build's side of a fork server: starts it, and has it run workers."""

import os
import select
import socket
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from toolchain.engine.execution.setups import Setup
from toolchain.engine.keys.code import import_root
from toolchain.engine.sandbox import GRACE, TICK, Sandbox, exit_status

FORK_SERVER = "toolchain.engine.execution.forkserver"


class ServerLostError(Exception):
    """A fork server has died, or could not start, so nothing is known of its worker."""


class WorkerStarter(Protocol):
    def run(self, work: Path, log: Path, timeout: float, tick: Callable[[], None]) -> int | None:
        """Runs a worker in the folder `work`. Returns its exit status: negative for a signal, None for a timeout."""


class Launcher:
    """A running fork server, which is the `main` function of the module `server`."""

    def __init__(self, sandbox: Sandbox, folder: Path, setup: Setup, server: str = FORK_SERVER) -> None:
        make_scratch(folder, [__name__, server])
        self._sandbox = sandbox
        self._log = folder / "server.log"
        self.requests, theirs = socket.socketpair()
        preload = setup.preload if sys.platform == "linux" else ()  # macOS's system libraries do not survive a fork
        code = f"from {server} import main; main()"
        with theirs:
            self._server = sandbox.start(
                [str(setup.python), "-s", "-P", "-c", code, str(theirs.fileno()), *preload],
                cwd=folder / "work",
                variables=dict(setup.variables),
                log=self._log,
                network=setup.network,
                descriptors=[theirs.fileno()],
            )

    @property
    def alive(self) -> bool:
        return self._server.poll() is None

    def run(self, work: Path, log: Path, timeout: float, tick: Callable[[], None]) -> int | None:
        """Runs a worker and returns its exit status. If the server is lost, its own status and log stand for those."""
        try:
            return run_worker(self.requests, work=work, log=log, timeout=timeout, tick=tick)
        except ServerLostError:
            self.close()
            with log.open("ab") as file:
                file.write(self._log.read_bytes())
            return exit_status(self._server.wait())

    def close(self) -> None:
        self._sandbox.end(self._server)
        self.requests.close()


def run_worker(requests: socket.socket, work: Path, log: Path, timeout: float, tick: Callable[[], None]) -> int | None:
    """Has the server behind `requests` run a worker, and returns its exit status, or None for a timeout."""
    with _request(requests, work, log) as lifeline:
        try:
            deadline = time.monotonic() + timeout
            while not _has_ended(lifeline, TICK):
                if time.monotonic() > deadline:
                    return None
                tick()
            if status := lifeline.recv(16):
                return int(status)
            raise ServerLostError
        finally:
            with suppress(OSError):
                lifeline.shutdown(socket.SHUT_WR)
            _has_ended(lifeline, GRACE)


def _request(requests: socket.socket, work: Path, log: Path) -> socket.socket:
    """Asks for a worker, and returns its lifeline: the socket that brings its status, and whose closing kills it."""
    lifeline, theirs = socket.socketpair()
    folder = os.open(work, os.O_RDONLY)
    try:
        with theirs, log.open("ab") as output, suppress(ConnectionError):
            socket.send_fds(requests, [b"."], [theirs.fileno(), output.fileno(), folder])
    finally:
        os.close(folder)
    return lifeline


def make_scratch(folder: Path, modules: Iterable[str]) -> None:
    """Lays out a worker's folder, with links to the packages of these modules.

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
