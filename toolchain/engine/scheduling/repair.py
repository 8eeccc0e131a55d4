"""Copes with results whose files are in the shared cache, or were kept out of it: fetches or remakes them."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from toolchain.engine.graph import Graph, Node, Result, lineage
from toolchain.engine.observer import Observer
from toolchain.engine.paths import store_folder
from toolchain.engine.scheduling.build import Build
from toolchain.engine.scheduling.staleness import MissingFilesError, NodeState
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store


class _StartOverError(Exception):
    """A result that the node stands on is being made again."""


class RepairingBuild(Build):
    """A build that fetches a result's missing files when a step needs them, or else makes that result again."""

    def __init__(self, graph: Graph, artifacts: Path, observer: Observer, timeout: float) -> None:
        super().__init__(graph, Store(store_folder()), ArtifactsFolder(artifacts), observer, timeout)
        self._lost: list[Node] = []  # the nodes whose files could not be had, in the order found
        self._losing = threading.Lock()
        self._checked: Counter[Node] = Counter()  # how many of `_lost` each node has been checked against
        self._given: dict[Node, Mapping[Node, Result | None]] = {}  # the results that each node was made from

    def settle_fresh(self, nodes: Iterable[Node]) -> set[Node]:
        fresh = super().settle_fresh(nodes)
        for node in fresh:
            self._given[node] = {each: self._results[each] for each in self._made_from(node)}
        return fresh

    def make(self, node: Node) -> Result | None:
        """Brings a node up to date, and again if a result that it was made from has been lost.

        What was made from a lost result stands only if that result comes out the same again.
        """
        with self._mutexes[node]:
            while node not in self._results or self._checked[node] < len(self._lost):
                newly_lost = self._lost[self._checked[node] :]
                self._checked[node] += len(newly_lost)
                given = {earlier: self.make(earlier) for earlier in node.upstream}
                if node in self._results and node not in newly_lost and self._is_still_valid(node):
                    continue
                self._results.pop(node, None)
                with suppress(_StartOverError):
                    self._results[node] = self._make(node, given)
                    asked = {each: self._results.get(each) for each in self.staleness.asked_by(node)}
                    self._given[node] = asked | given
            return self._results[node]

    def _made_from(self, node: Node) -> tuple[Node, ...]:
        return (*node.upstream, *self.staleness.asked_by(node))

    def _is_still_valid(self, node: Node) -> bool:
        """Says whether all that a node's result was made from is still the same."""
        return all(self.make(earlier) == self._given[node][earlier] for earlier in self._made_from(node))

    def _bring_up_to_date(self, node: Node, given: Mapping[Node, Result | None]) -> NodeState:
        while True:
            try:
                return super()._bring_up_to_date(node, given)
            except MissingFilesError as missing:
                with self._observer.activity(node.name) as activity:
                    if lost := self._executor.obtain(missing.blobs, activity):
                        self._give_up(node, lost)
                        raise

    def _give_up(self, node: Node, blobs: list[Path]) -> None:
        """Marks the steps that made these files to be run again, each at most once."""
        missing = set(blobs)
        with self._losing:
            candidates = [] if self._executor.stopped else lineage(self._made_from(node), self.staleness.asked_by)
            for earlier in candidates:
                state = self.staleness.forecast(earlier)
                if not (state.key and state.result):
                    continue
                names = {name for name, path in state.result.files.items() if path in missing}
                if names:
                    self._executor.forget(earlier.name, state.key, expected=names <= state.result.private)
                    if earlier not in self._lost:
                        self._lost.append(earlier)
            if len(self._lost) > self._checked[node]:
                raise _StartOverError


@contextmanager
def building(graph: Graph, artifacts: Path, observer: Observer, timeout: float) -> Iterator[Build]:
    """Opens a build for a command that makes a few nodes by itself, and closes it afterwards."""
    build = RepairingBuild(graph=graph, artifacts=artifacts, observer=observer, timeout=timeout)
    build.open()
    try:
        yield build
    finally:
        build.stop()
        build.close()
