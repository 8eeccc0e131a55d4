"""One try at running a job on the cluster: Dask places it, and the build follows it from there."""

import uuid
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from toolchain.engine.files import display_path
from toolchain.engine.graph import Result
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.observer import Activity
from toolchain.engine.remote.cluster.agent import run_job
from toolchain.engine.remote.cluster.channel import Channel, LostError
from toolchain.engine.remote.cluster.connection import Connection
from toolchain.engine.remote.cluster.messages import Failed, Finished, Job, Progress, Said, Started, Wanted
from toolchain.engine.remote.threads import in_background
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError


class Attempt:
    def __init__(
        self, connection: Connection, *, store: Store, hashes: FileHashes, log: Path, activity: Activity
    ) -> None:
        self.worker: str | None = None  # once the job has started
        self._connection = connection
        self._store = store
        self._hashes = hashes
        self._log = log
        self._activity = activity
        self._known_workers = connection.workers
        self._task: Any = None

    def run(self, job: Job, inputs: dict[str, Path], workers: list[str]) -> Result:
        """Has one of these workers run the job, and returns its result, with its files in our store.

        Raises LostError if that worker dies, or if workers come or go before the job has started.
        """
        client = self._connection.client
        ticket = f"edgekiln-{uuid.uuid4().hex}"
        self._activity.progress("waiting for a worker")
        channel = Channel(client, inbox=f"from {ticket}", outbox=f"to {ticket}", attempt=self._call)
        with closing(channel):
            self._task = self._call(lambda: client.submit(partial(run_job, job, ticket), key=ticket, workers=workers))
            try:
                self.worker = channel.expect(Started).worker
                self._log.parent.mkdir(parents=True, exist_ok=True)
                self._log.write_text(f"On the worker {self.worker}\n")
                return self._bring_back(job, self._follow(inputs, channel), channel)
            finally:
                self._task.release()

    def _follow(self, inputs: dict[str, Path], channel: Channel) -> Finished:
        while True:
            match channel.get():
                case Wanted(hashes):
                    self._activity.progress(f"sending to {self.worker}")
                    channel.send_files({sha256: inputs[sha256] for sha256 in hashes})
                case Said(text):
                    self._activity.say(f"{self.worker}: {text}")
                case Progress(doing, done, total):
                    self._activity.progress(f"{doing} on {self.worker}", done, total)
                case Failed(log=log, error=error):
                    self._add_to_log(log)
                    raise self._failure(error)
                case Finished() as finished:
                    self._add_to_log(finished.log)
                    return finished
                case _:  # Dask has started the job again, since its worker died
                    raise LostError

    def _bring_back(self, job: Job, finished: Finished, channel: Channel) -> Result:
        self._activity.progress(f"receiving from {self.worker}")
        files = {name: self._store.blob(sha256) for name, sha256 in finished.files.items()}
        with self._store.scratch(job.key_parts.key) as scratch:
            channel.fetch_files(self._lacking(files), scratch=scratch, store=self._store, hashes=self._hashes)
        if self._lacking(files):
            raise LostError  # the worker finds the damage in its store at the next attempt
        return Result(files=files, summary=finished.summary, warnings=finished.warnings)

    def _lacking(self, files: dict[str, Path]) -> list[str]:
        return sorted({blob.name for blob in files.values() if not self._store.holds(blob, self._hashes)})

    def _call(self, call: Callable[[], Any]) -> Any:
        return self._connection.result_of(in_background(call), check=self._check)

    def _check(self) -> None:
        if self.worker:
            self._connection.require(self.worker)
        elif self._connection.workers != self._known_workers:
            raise LostError
        if self._task and self._task.status == "error":
            raise self._failure(f"The job broke down: {self._task.exception()!r}")

    def _add_to_log(self, text: bytes) -> None:
        with self._log.open("ab") as file:
            file.write(text)

    def _failure(self, reason: str) -> BuildError:
        return BuildError(reason, f"Log: {display_path(self._log)}, from the worker {self.worker}")
