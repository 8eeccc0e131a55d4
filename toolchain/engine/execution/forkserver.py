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
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from toolchain.engine import supervisor, worker


def main() -> None:
    """Fork a worker for each request, until the socket closes.

    The arguments are that socket's descriptor, then the modules to import. A request is three descriptors.
    """
    requests = socket.socket(fileno=int(sys.argv[1]))
    for module in sys.argv[2:]:
        with suppress(Exception):  # a step that needs it will say why
            importlib.import_module(module)
    del sys.argv[1:]
    gc.freeze()  # or each collection in a worker would visit, and so copy, all of this
    signal.signal(signal.SIGCHLD, _reap)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _keep(*descriptors)
            finally:
                os._exit(0)
        for each in descriptors:
            os.close(each)


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _keep(lifeline: int, log: int, folder: int) -> None:
    """Runs one worker until it ends or the lifeline closes, kills all that it started, and reports its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    supervisor.adopt_orphans()
    if (child := os.fork()) == 0:
        os.close(lifeline)
        _work(log, folder)

    def watch_lifeline() -> None:
        with suppress(OSError):
            os.read(lifeline, 1)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=watch_lifeline, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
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
