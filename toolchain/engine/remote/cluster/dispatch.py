"""Has a worker run a step: sends the inputs that it lacks, follows the job, and brings back its files and its log."""

import threading
import time
import uuid
from collections import defaultdict
from concurrent.futures import wait
from pathlib import Path

from toolchain.engine.files import display_path
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.observer import Activity
from toolchain.engine.remote.cluster import VARIABLE
from toolchain.engine.remote.cluster.chunks import chunks, pack, unpack
from toolchain.engine.remote.cluster.connection import BEAT, WorkerLostError
from toolchain.engine.remote.cluster.job import Job, Offer, Outcome
from toolchain.engine.remote.cluster.pool import WorkerPool
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError, abbreviate

ATTEMPTS = 3


class Dispatcher:
    """Runs steps on the cluster's workers. `run` may be called from several threads."""

    def __init__(self, worker_pool: WorkerPool, store: Store, hashes: FileHashes) -> None:
        self._store = store
        self._hashes = hashes
        self._pool = worker_pool
        self._connection = worker_pool.connection
        self._sending: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._running: dict[str, str] = {}  # workers by ticket

    @property
    def warnings(self) -> list[str]:
        return [f"The worker {worker} was refused: {why}." for worker, why in self._pool.refused.items()]

    def run(
        self, task: str, step: Step, key_parts: KeyParts, *, log: Path, timeout: float, activity: Activity
    ) -> Result | None:
        """Run a step on a worker. Returns None if no worker has its device or compiler, and this machine may."""
        job = Job.of(step, key_parts, timeout)
        lost: list[str] = []
        files = job.files(step)
        while len(lost) < ATTEMPTS:
            offers = self._pool.ask_all("consider", job)
            costs = {
                worker: sum(files[sha256].stat().st_size for sha256 in offer.lacking)
                for worker, offer in offers.items()
                if isinstance(offer, Offer) and not offer.refusal
            }
            if not costs and offers.keys() == set(self._pool.workers()):
                if step.device or (step.tool and step.tool.command):
                    return None
                raise self._nobody(offers, lost)
            with self._pool.slot(costs, lambda: activity.progress("waiting for a worker")) as worker:
                if worker is None:
                    time.sleep(BEAT)
                    continue
                try:
                    return self._run_on(worker, task, job, files, log, activity)
                except WorkerLostError:
                    self._connection.check()
                    self._pool.note_loss()
                    lost.append(worker)
                    activity.say(f"The worker {worker} was lost during {task}, which starts again")
                    time.sleep(2 * BEAT)  # for the scheduler to tell us who is left
        raise BuildError(
            f"{ATTEMPTS} attempts were lost with their workers: {abbreviate(lost)}.",
            "See the workers' own logs. The step may need more memory or disk than they have.",
        )

    def close(self) -> None:
        running = dict(self._running)
        cancellations = [self._connection.put_to(worker, "cancel", [ticket]) for ticket, worker in running.items()]
        wait(cancellations, timeout=2)
        self._connection.close()

    def _run_on(
        self, worker: str, task: str, job: Job, files: dict[str, Path], log: Path, activity: Activity
    ) -> Result:
        ticket = uuid.uuid4().hex

        def follow() -> None:
            lines, (doing, done, total) = self._connection.ask(worker, "poll", ticket)
            for line in lines:
                activity.say(f"{worker}: {line}")
            activity.progress(f"{doing} on {worker}", done, total)

        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(f"On the worker {worker}\n")
        self._running[ticket] = worker
        try:
            self._send(worker, ticket, job, files, activity)
            outcome: Outcome | None = self._connection.run(worker, task, ticket, job, follow)
            if outcome is None:
                raise WorkerLostError  # or its store was pruned just now
            with log.open("ab") as file:
                file.write(outcome.log)
            if outcome.error:
                raise BuildError(outcome.error)
            return self._bring_back(worker, job, outcome, activity)
        except BuildError as error:
            self._connection.check()
            raise BuildError(str(error), f"Log: {display_path(log)}, from the worker {worker}") from None
        finally:
            del self._running[ticket]

    def _send(self, worker: str, ticket: str, job: Job, files: dict[str, Path], activity: Activity) -> None:
        with self._sending[worker]:  # so that two steps do not both send what they share
            lacking = self._connection.ask(worker, "consider", job).lacking
            every = list(chunks({sha256: files[sha256].stat().st_size for sha256 in lacking}))
            for number, chunk in enumerate(every):
                activity.progress(f"sending to {worker}", number, len(every))
                self._connection.ask(worker, "receive", ticket, chunk, pack(chunk, files), chunk is every[-1])

    def _bring_back(self, worker: str, job: Job, outcome: Outcome, activity: Activity) -> Result:
        blobs = {sha256: self._store.blob(sha256) for sha256 in outcome.sizes}
        lacking = [sha256 for sha256, blob in blobs.items() if not self._store.holds(blob, self._hashes)]
        every = list(chunks({sha256: outcome.sizes[sha256] for sha256 in lacking}))
        with self._store.scratch(job.key_parts.key) as scratch:
            for number, chunk in enumerate(every):
                activity.progress(f"receiving from {worker}", number, len(every))
                unpack(chunk, self._connection.ask(worker, "send", chunk), scratch)
            self._store.take(scratch, self._hashes)
        if not all(self._store.holds(blob, self._hashes) for blob in blobs.values()):
            raise WorkerLostError  # it finds the damage in its store at the next attempt
        files = {name: blobs[sha256] for name, sha256 in outcome.files.items()}
        return Result(files=files, summary=outcome.summary, warnings=outcome.warnings)

    def _nobody(self, offers: dict[str, Offer | BuildError], lost: list[str]) -> BuildError:
        reasons = self._pool.refused | dict.fromkeys(lost, "it was lost")
        reasons |= {worker: each.refusal if isinstance(each, Offer) else str(each) for worker, each in offers.items()}
        listed = "".join(f"\n  {worker}: {why}" for worker, why in list(reasons.items())[:8])
        return BuildError(
            f"No worker of the cluster can run this step.{listed}",
            f"Give a worker this edgekiln and these settings, or unset {VARIABLE} to build on this machine.",
        )
