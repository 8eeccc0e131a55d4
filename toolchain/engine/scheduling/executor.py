"""Obtains a result that the store lacks: from the shared cache, by a download, or by running its step."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from toolchain.engine.files import display_path
from toolchain.engine.graph import Download, Node, Result, Step
from toolchain.engine.keys.parts import Keys, input_files
from toolchain.engine.keys.stamps import signature
from toolchain.engine.observer import Activity
from toolchain.engine.remote.cache import SharedCache, remote_cache
from toolchain.engine.scheduling.machines import Machines
from toolchain.engine.scheduling.staleness import MissingFilesError, NodeState
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError

SHARED = "from the shared cache"


class Executor:
    """Produces the results of a build. Its methods may be called from several threads."""

    def __init__(self, store: Store, artifacts: ArtifactsFolder, keys: Keys, timeout: float) -> None:
        self._store = store
        self._artifacts = artifacts
        self._keys = keys
        self._timeout = timeout
        self._warnings: list[str] = []
        remote = remote_cache()
        self.shared: SharedCache | None = None
        if remote:
            self.shared = SharedCache(remote=remote, store=store, hashes=artifacts.hashes, warn=self._warnings.append)
        self._forgotten: set[str] = set()  # the keys of results whose files could not be had
        self._machines = Machines(store=store, hashes=artifacts.hashes, folder=artifacts.state / "servers")

    @property
    def stopped(self) -> bool:
        return self._machines.closed

    @property
    def warnings(self) -> list[str]:
        return self._warnings + self._machines.warnings

    def produce(
        self, node: Node, state: NodeState, reassess: Callable[[], NodeState], activity: Activity
    ) -> NodeState | None:
        """Obtains a node's result, and returns its new state.

        Returns None if an input was edited meanwhile: the result would then belong to no key.
        """
        task = node.name
        work = state.work
        waiting = f"{task} waits for the same work, which is already under way"
        with self._store.making(state.key, lambda: activity.say(waiting)):
            before = self._signatures(work)
            now = reassess()
            if now.result:
                return now
            if now.key != state.key:
                return None
            assert work is not None
            if pulled := self._pull(node, state.key, work, activity):
                return replace(state, action="restore", reason=SHARED, result=pulled, changed=False, is_first=False)
            if not isinstance(work, Step):
                return self._download(work, state, reassess, activity)

            stored_inputs = (path for _, path in input_files(work) if self._store.hash_of(path))
            if lost := self.obtain(stored_inputs, activity):
                raise MissingFilesError(lost)
            try:
                result = node.with_private_marked(self._run(task, work, state, activity))
            except BuildError:
                if self._signatures(work) == before:
                    raise
                result = None
            after = self._signatures(work)
            if edited := [path for path in before if before[path] != after[path]]:
                activity.say(f"{display_path(edited[0])} changed during {task}, which starts again")
            if edited or result is None:
                return None
            self._keys.require_same_code(work)
            self._store.put(state.key, result)
            return replace(state, result=result)

    def obtain(self, blobs: Iterable[Path], activity: Activity) -> list[Path]:
        """Brings these files of the store to this machine, and returns those that could not be had."""
        absent = [blob for blob in blobs if not self._store.holds(blob, self._artifacts.hashes)]
        return self.shared.fetch(absent, activity) if self.shared else absent

    def share(self, state: NodeState) -> None:
        """Offers a result to the shared cache, if there is one and the result may go there."""
        if not (self.shared and state.result and state.work):
            return
        if state.result.is_reusable and _may_be_shared(state.work):
            self.shared.offer(state.key, state.result)

    def forget(self, task: str, key: str, *, expected: bool) -> None:
        """Forgets a result whose files cannot be had, and pulls it no more.

        It warns of the loss unless that is `expected`, as it is for private files.
        """
        if key not in self._forgotten:
            self._forgotten.add(key)
            self._store.drop(key)
            if self.shared and not expected:
                self.shared.warn_of_loss(task)

    def stop(self) -> None:
        self._machines.close()
        if self.shared:
            self.shared.close()

    def _pull(self, node: Node, key: str, work: Step | Download, activity: Activity) -> Result | None:
        if not self.shared or key in self._forgotten or not _may_be_shared(work):
            return None
        if isinstance(work, Step):
            return self.shared.pull(node, key, activity)
        pins = work.pins()
        if not pins:
            return None
        return self.shared.pull(node, key, activity, pins)

    def _download(
        self, download: Download, state: NodeState, reassess: Callable[[], NodeState], activity: Activity
    ) -> NodeState | None:
        """Fetches a download into the store. Its key may be known only afterwards, once its files are pinned."""
        with self._store.turn(lambda: None), self._store.scratch(state.key) as scratch:
            download.fetch(scratch, activity)
            self._store.take(scratch, self._artifacts.hashes)
        pinned = reassess()
        if not pinned.result:
            return None
        return replace(pinned, action="build", reason=state.reason, is_first=state.is_first)

    def _run(self, task: str, step: Step, state: NodeState, activity: Activity) -> Result:
        assert state.key_parts is not None
        log = self._artifacts.log(task)
        return self._machines.run(task, step, state.key_parts, log=log, timeout=self._timeout, activity=activity)

    def _signatures(self, work: Step | Download | None) -> dict[Path, str | None]:
        """Returns the signature of each input that is outside the store, and so may be edited during the step."""
        paths = [path for _, path in input_files(work)] if isinstance(work, Step) else []
        return {path: signature(path) if path.exists() else None for path in paths if not self._store.hash_of(path)}


def _may_be_shared(work: Step | Download) -> bool:
    """Says whether a result may go to the shared cache. A timing holds only where and when it was taken."""
    return not (isinstance(work, Step) and work.alone)
