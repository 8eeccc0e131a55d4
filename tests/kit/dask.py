"""A real Dask scheduler and its worker processes on 127.0.0.1, each worker with a folder and a store of its own."""

import json
import os
import subprocess

import trustme

from kit.project import BIN, REPOSITORY, wait_until

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def certificates(folder):
    """Dask's settings for one certificate that all members share."""
    authority = trustme.CA()
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "member.pem")
    members = {f"{prefix}{role}__CERT": str(folder / "member.pem") for role in ("SCHEDULER", "WORKER", "CLIENT")}
    return {f"{prefix}CA_FILE": str(folder / "authority.pem"), **members}


class Cluster:
    def __init__(self, folder, tls=False):
        self.folder = folder
        self.processes = {}
        self.variables = certificates(folder) if tls else {}
        where = ["--protocol", "tls" if tls else "tcp", "--port", "0", "--scheduler-file", "address.json"]
        self._start("scheduler", ["scheduler", *where], {})
        self._await("scheduler", "Scheduler at")
        file = folder / "scheduler/address.json"
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, **workers):
        """By name, each one's further arguments and variables."""
        for name, (arguments, variables) in workers.items():
            own = {"EDGEKILN_CACHE": str(self.store(name)), "PYTHONPATH": f"{REPOSITORY}:{REPOSITORY / 'tests'}"}
            common = ["worker", self.address, "--no-nanny", "--nthreads", "1", "--local-directory", "."]
            self._start(name, [*common, *arguments], own | variables)
        for name in workers:
            self._await(name, "Registered to")

    def store(self, name):
        return self.folder / name / "store"

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self.processes):
            self.kill(name)

    def _start(self, name, arguments, variables):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        with (self.folder / name / "log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                [BIN / "dask", *arguments, *LOCAL],
                cwd=self.folder / name,
                env=os.environ | self.variables | variables,
                stdout=log,
                stderr=log,
            )

    def _await(self, name, words):
        log = self.folder / name / "log"
        wait_until(lambda: words in log.read_text() or self.processes[name].poll() is not None)
        assert words in log.read_text(), log.read_text()
