"""Runs a step on whichever worker of the cluster may run it, and tries again if that worker dies."""

import time
from collections.abc import Mapping
from pathlib import Path

from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.observer import Activity
from toolchain.engine.remote.cluster.attempt import Attempt
from toolchain.engine.remote.cluster.channel import BEAT, LostError
from toolchain.engine.remote.cluster.messages import Job
from toolchain.engine.remote.cluster.pool import WorkerPool
from toolchain.engine.remote.cluster.settings import VARIABLE
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError, abbreviate

ATTEMPTS = 3
MOST_REASONS = 8  # in one message


class ClusterRunner:
    """Runs steps on the cluster's workers. `run` may be called from several threads."""

    def __init__(self, pool: WorkerPool, store: Store, hashes: FileHashes) -> None:
        self._pool = pool
        self._connection = pool.connection
        self._store = store
        self._hashes = hashes

    @property
    def warnings(self) -> list[str]:
        return [f"The worker {worker} was refused: {why}." for worker, why in self._pool.refused.items()]

    def run(
        self, task: str, step: Step, key_parts: KeyParts, *, log: Path, timeout: float, activity: Activity
    ) -> Result | None:
        """Runs a step on a worker. Returns None if no worker has its device or compiler, and this machine may."""
        job = Job.from_step(step, key_parts, timeout)
        lost: list[str] = []
        while len(lost) < ATTEMPTS:
            attempt = Attempt(self._connection, store=self._store, hashes=self._hashes, log=log, activity=activity)
            refusals = self._connection.ask(self._pool.workers(), "refusal", job)
            willing = [worker for worker, refusal in refusals.items() if refusal is None]
            have_all_answered = refusals.keys() == set(self._pool.workers())
            if willing:
                try:
                    return attempt.run(job, job.files(step), willing)
                except LostError:
                    self._connection.check()
                    self._pool.note_loss()
            elif have_all_answered and (step.device or (step.tool and step.tool.command)):
                return None
            elif have_all_answered:
                raise _nobody(self._pool.refused | dict.fromkeys(lost, "it was lost") | refusals)
            if attempt.worker:
                lost.append(attempt.worker)
                activity.say(f"The worker {attempt.worker} was lost during {task}, which starts again")
            time.sleep(2 * BEAT)  # for the scheduler to tell us who is left
        raise BuildError(
            f"{ATTEMPTS} attempts were lost with their workers: {abbreviate(lost)}.",
            "See the workers' own logs. The step may need more memory or disk than they have.",
        )

    def close(self) -> None:
        self._connection.close()


def _nobody(reasons: Mapping[str, object]) -> BuildError:
    listed = "".join(f"\n  {worker}: {why}" for worker, why in list(reasons.items())[:MOST_REASONS])
    return BuildError(
        f"No worker of the cluster can run this step.{listed}",
        f"Give a worker this edgekiln and these settings, or unset {VARIABLE} to build on this machine.",
    )
