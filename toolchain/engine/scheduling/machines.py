"""Where steps run: on this machine, or on the cluster. Nothing else knows that there can be a cluster."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from toolchain.engine.execution.capacity import cores
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.observer import Activity
from toolchain.engine.remote.cluster.settings import scheduler_address
from toolchain.engine.store.local import Store
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError

if TYPE_CHECKING:  # a build with nothing to do needs neither, and Dask is slow to import
    from toolchain.engine.execution.runner import Runner
    from toolchain.engine.remote.cluster.runner import ClusterRunner

STEPS_IN_A_CLUSTER = 64


class Machines:
    """Runs each step where it belongs. Its methods may be called from several threads."""

    def __init__(self, store: Store, hashes: FileHashes, folder: Path) -> None:
        self.closed = False
        self._store = store
        self._hashes = hashes
        self._folder = folder
        self._runner: Runner | None = None
        self._cluster_runner: ClusterRunner | None = None
        self._mutex = threading.Lock()

    @property
    def warnings(self) -> list[str]:
        return self._cluster_runner.warnings if self._cluster_runner else []

    def run(
        self, task: str, step: Step, key_parts: KeyParts, *, log: Path, timeout: float, activity: Activity
    ) -> Result:
        """Runs a step, and returns its result, with its files in this machine's store."""
        if has_other_machines() and _may_travel(step):
            result = self._cluster().run(task, step, key_parts, log=log, timeout=timeout, activity=activity)
            if result:
                return result
        return self._here().run(step, key_parts.key, log=log, timeout=timeout, activity=activity)

    def close(self) -> None:
        """Ends every step that is running, and starts no more."""
        with self._mutex:
            self.closed = True
        for runner in (self._cluster_runner, self._runner):
            if runner:
                runner.close()

    def _here(self) -> "Runner":
        from toolchain.engine.execution.runner import Runner

        with self._mutex:
            self._require_open()
            if self._runner is None:
                self._runner = Runner(store=self._store, hashes=self._hashes, folder=self._folder)
            return self._runner

    def _cluster(self) -> "ClusterRunner":
        from toolchain.engine.remote.cluster.pool import worker_pool
        from toolchain.engine.remote.cluster.runner import ClusterRunner

        pool = worker_pool()
        with self._mutex:
            self._require_open()
            if self._cluster_runner is None:
                self._cluster_runner = ClusterRunner(pool=pool, store=self._store, hashes=self._hashes)
            return self._cluster_runner

    def _require_open(self) -> None:
        if self.closed:
            raise BuildError("The build was interrupted.")


def has_other_machines() -> bool:
    """Says whether steps may run elsewhere, and so on another system than this one."""
    return bool(scheduler_address())


def room_for_steps() -> int:
    """Returns how many steps the machines may take at a time."""
    if has_other_machines():
        return max(cores(), STEPS_IN_A_CLUSTER)
    return cores()


def version_elsewhere(tool: Tool) -> str | None:
    """Returns the version of a program that this machine lacks, and that other machines have."""
    if tool.command or not has_other_machines():
        return None
    from toolchain.engine.remote.cluster.pool import commonest_version

    return commonest_version(tool)


def tool_version(tool: Tool) -> str:
    """Returns the version of a program that a step would run, wherever that is."""
    return version_elsewhere(tool) or tool.version


def _may_travel(step: Step) -> bool:
    """Says whether a step may run on the cluster.

    Timings of this machine stay here. So do the checks of the user's files, which cost less than sending those.
    """
    if step.device:
        return True
    return not step.alone and bool(step.tool or step.environment.lock)
