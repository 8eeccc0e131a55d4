"""The processes that last for a whole test session. None outlives it, however it ends."""

import os
import sys
import uuid
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path

from kit.warm import server
from kit.warm.template import Call
from toolchain.engine.execution.launcher import Launcher
from toolchain.engine.execution.setups import Setup
from toolchain.engine.sandbox import Sandbox

TESTS = Path(__file__).parents[2]
TIMEOUT = 1500
# Calls take turns among templates with different hash seeds, so a key that depends on a set's order still shows.
TEMPLATES = 2
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "DASK_")  # beginnings of the names of variables


def can_fork_with(variables):
    """Says whether a forked process would heed these variables as a new one does."""
    for folder in filter(None, variables.get("PYTHONPATH", "").split(os.pathsep)):
        if Path(folder) != TESTS.parent and Path(folder, "toolchain").exists():
            return False
    return not any(name.startswith(READ_AT_START) for name in variables if name != "PYTHONPATH")


class Session:
    """Starts each process when it is first needed. Sessions that run side by side share the folder `shared`."""

    def __init__(self, folder, shared):
        self._folder = folder
        self._shared = shared
        self._variables = dict(os.environ)
        self._sandbox = Sandbox()
        self._templates = []
        self._servers = {}

    def run(self, command, *, folder, variables, replays):
        """Runs a command to its end, and returns its exit status and all that it printed."""
        output = self._folder / "output.txt"
        output.write_text("")
        call = Call(command=list(map(str, command)), folder=folder, variables=variables, output=output, replays=replays)
        if len(self._templates) < TEMPLATES:
            process, connection = self._start_template()
        else:
            process, connection = self._templates.pop(0)
        try:
            connection.send(call)
            status = self._serve(connection)
        except BaseException:
            self._sandbox.end(process)
            raise
        self._templates.append((process, connection))
        return status, output.read_text()

    def close(self):
        self._sandbox.close()

    def _start_template(self):
        ours, theirs = Pipe()
        code = f"import sys; sys.path.append({str(TESTS)!r}); from kit.warm.template import main; main()"
        with theirs:
            process = self._sandbox.start(
                [sys.executable, "-P", "-c", code, str(theirs.fileno()), str(self._shared)],
                cwd=self._folder,
                variables=self._variables,
                log=self._folder / "templates.log",
                network=True,
                descriptors=[theirs.fileno()],
            )
        return process, ours

    def _serve(self, connection):
        """Lends servers to a build until its exit status comes."""
        while connection.poll(TIMEOUT):
            message = connection.recv()
            if not isinstance(message, Setup):
                return message
            send_handle(connection, self._server_for(message).requests.fileno(), None)
        raise TimeoutError(f"The command did not end in {TIMEOUT} s.")

    def _server_for(self, setup):
        if setup not in self._servers or not self._servers[setup].alive:
            self._servers[setup] = Launcher(self._sandbox, self._folder / uuid.uuid4().hex, setup, server.__name__)
        return self._servers[setup]
