"""Imports a toolchain's heavy libraries once, then forks a worker for each step.

The server itself never runs a step, so every worker starts from the same state, whatever ran before it.
It runs in every environment, and uses only the standard library.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from toolchain.engine import supervisor, worker


class Descriptors(NamedTuple):
    """The open files that make up one request."""

    lifeline: int
    log: int
    folder: int


def main() -> None:
    """Forks a worker for each request, until the socket closes.

    The arguments are that socket's descriptor, then the modules to import.
    """
    requests = socket.socket(fileno=int(sys.argv[1]))
    preload(sys.argv[2:])
    del sys.argv[1:]
    for descriptors in receive(requests):
        fork_worker(requests, descriptors)


def preload(modules: Iterable[str]) -> None:
    """Imports the modules, and hides what they hold from the garbage collector.

    Each collection in a worker would otherwise visit, and so copy, all of it.
    """
    gc.disable()  # importing makes many objects, and next to no garbage
    for module in modules:
        with suppress(Exception):  # a step that needs it will say why
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def receive(requests: socket.socket) -> Iterator[Descriptors]:
    """Yields each request until the socket closes, and meanwhile reaps the processes that have ended."""
    signal.signal(signal.SIGCHLD, _reap)
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, len(Descriptors._fields))
        if not descriptors:
            return
        yield Descriptors(*descriptors)


def fork_worker(requests: socket.socket, descriptors: Descriptors) -> None:
    """Starts a worker, under a process that watches over it, and returns at once."""
    if os.fork() == 0:
        try:
            requests.close()
            _supervise(descriptors)
        finally:
            os._exit(0)
    for each in descriptors:
        os.close(each)


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(descriptors: Descriptors) -> None:
    """Runs one worker until it ends or the lifeline closes, kills all that it started, and reports its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    supervisor.adopt_orphans()
    lifeline = descriptors.lifeline
    child = os.fork()
    if child == 0:
        os.close(lifeline)
        _work(descriptors.log, descriptors.folder)

    def watch_lifeline() -> None:
        with suppress(OSError):
            os.read(lifeline, 1)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=watch_lifeline, daemon=True).start()
    _, wait_status = os.waitpid(child, 0)
    status = os.waitstatus_to_exitcode(wait_status)
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    supervisor.kill_descendants()
    os.write(lifeline, str(status).encode())


def _work(log: int, folder: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.fchdir(folder)
        sys.path.insert(0, str(Path.cwd().parent / "code"))
        tempfile.tempdir = None
        worker.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
