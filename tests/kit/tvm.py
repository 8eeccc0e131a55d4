import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kit.project import python_of
from toolchain.targets.tvm.environment import TVM

SERVE = """
import sys
from tvm import rpc

server = rpc.Server("127.0.0.1", 21000, 22000, key=sys.argv[1], silent=True)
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
