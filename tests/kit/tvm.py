import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pytest

from kit.project import REPOSITORY, python_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.scheduling.staleness import Staleness
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.project_graph import ProjectGraph
from toolchain.targets.tvm.boards import BOARDS
from toolchain.targets.tvm.emulation import obstacle
from toolchain.targets.tvm.environment import TVM

needs_emulator = pytest.mark.skipif(bool(reason := obstacle(BOARDS["rpi4"], 1)), reason=str(reason))

SERVE = """
import random, sys
from tvm import rpc

server = rpc.Server("127.0.0.1", random.randrange(20000, 30000), 31000, key=sys.argv[1], silent=True)
print(server.port, flush=True)
sys.stdin.read()
"""


@dataclass
class RpcServer:
    process: subprocess.Popen
    port: int
    key: str

    @property
    def url(self):
        return f"rpc://127.0.0.1:{self.port}" + (f"/{self.key}" if self.key else "")

    def kill(self):
        """As a board that loses power, except that its connections are closed."""
        self._signal(signal.SIGKILL)

    def freeze(self):
        """Its connections stay open, and nothing answers."""
        self._signal(signal.SIGSTOP)

    def _signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@contextmanager
def rpc_server(key=""):
    """TVM's own RPC server, on 127.0.0.1 and with one thread."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as uploads,
        subprocess.Popen(
            [python_of(TVM), "-c", SERVE, key],
            env={"PATH": "/usr/bin:/bin", "TMPDIR": uploads, "TVM_NUM_THREADS": "1", **_library_path()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        server = RpcServer(process, 0, key)
        try:
            server.port = int(process.stdout.readline())
            yield server
        finally:
            server.kill()


def _library_path():
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


def result_of(project, task):
    """What a step which has run left in the store."""
    project_graph = ProjectGraph.load(project.root)
    return (
        Staleness(Store(project.store), ArtifactsFolder(project / "artifacts"))
        .forecast(project_graph.graph.nodes[task])
        .result
    )


def differences(project, task, reference):
    """For each output, how far one step's are from another's at most, and the largest value."""
    found = {}
    sides = (TensorFile(result_of(project, each)["outputs.bin"]) for each in (task, reference))
    for ours, theirs in zip(*sides, strict=True):
        for name, expected in theirs.items():
            assert (ours[name].shape, ours[name].dtype) == (expected.shape, expected.dtype)
            now = np.abs(ours[name] - expected).max(), np.abs(expected).max()
            found[name] = np.maximum(found.get(name, 0), now)
    return found


def in_toolchain(script, *arguments, cwd=None):
    """What a script prints last, as JSON, run with TVM."""
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY), "TVM_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    command = [python_of(TVM), "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
