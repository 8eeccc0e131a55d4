"""A real OpenSSH server on 127.0.0.1, with keys and a home of its own."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from kit.project import wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path):
    """Gives the public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def table(name, **keys):
    """A [devices.NAME] table. JSON's strings and lists are also TOML's."""
    variables = ", ".join(f"{key} = {json.dumps(str(value))}" for key, value in keys.pop("variables", {}).items())
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items() if value is not None]
    return "\n".join([f"[devices.{name}]", *lines, f"variables = {{ {variables} }}"])


class Sshd:
    def __init__(self, folder):
        self.port = free_port()
        self.home = folder / "home"
        keys = folder / "my keys %d ${HOME} 'x'"
        for each in (self.home, keys):
            each.mkdir(parents=True)
        (self.home / ".bashrc").write_text("printf 'Welcome to the board'\n")
        self.identity = keys / "id"
        self.known_hosts = keys / "known hosts"
        (folder / "authorized").write_text(make_key(self.identity))
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {make_key(folder / 'host')}")
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "authorized",
            "SetEnv": f"HOME={self.home}",
            "KexAlgorithms": "curve25519-sha256",
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "no",
            "PasswordAuthentication": "no",
        }
        (folder / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # as root it will not start without
        log = folder / "log"
        self._process = subprocess.Popen([SSHD, "-D", "-f", folder / "config", "-E", log])
        wait_until(lambda: self._process.poll() is not None or (log.exists() and "listening" in log.read_text()))
        assert self._process.poll() is None, log.read_text()

    @property
    def keys(self):
        address = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        return {"address": address, "identity": self.identity, "known_hosts": self.known_hosts, "folder": "~/jobs"}

    def jobs(self):
        return list(self.home.rglob("edgekiln-job-*"))

    def signal_connections(self, number):
        """SIGKILL drops them, as a reboot would. SIGSTOP silences them, as a pulled cable would."""
        for pid in descendants(self._process.pid):
            with suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
                    os.kill(pid, number)

    def stop(self):
        self.signal_connections(signal.SIGKILL)
        self._process.terminate()
        self._process.wait()


@contextmanager
def sshd(folder):
    server = Sshd(folder)
    try:
        yield server
    finally:
        server.stop()
