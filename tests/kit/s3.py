"""SeaweedFS's S3 server on 127.0.0.1, and a relay that can fail on the way to it."""

import json
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx

from kit.project import wait_until

KEY = "dummy-access-key"
SECRET = "dummy-secret-4f9a1c"
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def s3_variables(port):
    """With these, a client looks for no other endpoint and no other credentials."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    }


class S3Server:
    def __init__(self, folder):
        self._folder = folder
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]
        admin = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [admin]}))

    def start(self):
        options = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1", "master.telemetry": "false"}
        options |= {"dir": self._folder, "s3.config": self._folder / "s3.json", "s3.port.iceberg": 0, **self._ports}
        options |= {"master.volumeSizeLimitMB": 256, "volume.max": 100, "volume.minFreeSpace": "100MiB"}
        with (self._folder / "server.log").open("ab") as log:
            command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_until(self._takes_files)
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()

    def make_bucket(self, name):
        """Makes a bucket with one file in it. The server is slow over a bucket's first writes if they come at once."""
        bucket = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{name}/"
        httpx.post(bucket, timeout=60).raise_for_status()
        httpx.put(f"{bucket}probe", content=b"x" * 9999, timeout=60).raise_for_status()
        return f"s3://{name}/team"

    def _takes_files(self):
        assert self._process.poll() is None, (self._folder / "server.log").read_text()
        with suppress(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{self.port}/")
            return httpx.put(f"http://127.0.0.1:{self._ports['filer.port']}/probe", content=b"x" * 9999).is_success
        return False


@contextmanager
def relay(port, after, action):
    """Gives a port that leads to `port`, and calls `action` once a connection has sent `after` bytes through it."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            sent = 0
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                while data := (source := select.select([self.request, server], [], [])[0][0]).recv(65536):
                    (server if source is self.request else self.request).sendall(data)
                    sent += len(data) * (source is self.request)
                    if sent > after and once.acquire(blocking=False):
                        action()

    once = threading.Lock()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()
