"""One run: brings nodes up to date, and keeps the record of it."""

import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from toolchain.engine.digests import signature
from toolchain.engine.files import locked, shown, write_json
from toolchain.engine.graph import Download, Graph, Node, Result, Step, lineage
from toolchain.engine.keys import input_files
from toolchain.engine.observer import Activity, Observer, Record, Status
from toolchain.engine.sandbox import Sandbox
from toolchain.engine.store import Store
from toolchain.engine.survey import Assessment, Survey, describe, objection_to
from toolchain.engine.view import View
from toolchain.errors import BuildError

ATTEMPTS = 3  # at a step whose inputs are being edited
STATUS: dict[str, Status] = {"fresh": "fresh", "restore": "restored", "build": "built"}


class Build:
    """`make` may be called from several threads."""

    def __init__(self, graph: Graph, store: Store, view: View, observer: Observer, timeout: float) -> None:
        self.graph, self.view = graph, view
        self.survey = Survey(store, view)
        self.records: dict[Node, Record] = {}
        self._store, self._observer, self._timeout = store, observer, timeout
        self._sandbox = Sandbox()
        self._results: dict[Node, Result | None] = {}
        self._mutexes: defaultdict[Node, threading.Lock] = defaultdict(threading.Lock)
        self._held = ExitStack()

    def open(self) -> None:
        say = self._observer.say
        self._held.enter_context(
            locked(self.view.state / "lock", on_wait=lambda: say("Waiting for another build of this project"))
        )
        self._held.enter_context(self._store.in_use(on_wait=lambda: say("Waiting for the store to be pruned")))
        (self.view.folder / ".gitignore").write_text("*\n")
        for leftover in self.view.state.glob(".*.part"):
            leftover.unlink()

    def make(self, node: Node) -> Result | None:
        """The node's result, or None if it or something that it needs has failed."""
        with self._mutexes[node]:
            if node not in self._results:
                self._results[node] = self._make(node)
            return self._results[node]

    def stop(self) -> None:
        """Ends every worker that is still running."""
        self._sandbox.close()

    def withdraw_outdated(self) -> list[str]:
        """Clears artifacts/ of what this run has overtaken, and of what the project no longer asks for.

        A run that was refused at a preflight check has overtaken nothing.
        """
        withdrawn = []
        for task in self.view.tasks():
            if task not in self.graph.nodes:
                withdrawn += self.view.withdraw(task)
                self.view.forget(task)
        moved = {
            node
            for node, record in self.records.items()
            if record.status in ("built", "restored", "failed") and not node.preflight
        }
        for node in self.graph:
            overtaken = node.folder and moved and not moved.isdisjoint(lineage([node]))
            if overtaken and self.survey.forecast(node).key != self.view.receipt(node.name).get("key"):
                withdrawn += self.view.withdraw(node.name)
        return withdrawn

    def close(self) -> None:
        with self._held:
            write_last_run(self.view.folder, list(self.records.values()))
            self.view.digests.save()

    def _make(self, node: Node) -> Result | None:
        results = {earlier: self.make(earlier) for earlier in node.upstream}
        failed = [earlier for earlier, result in results.items() if result is None]
        if failed and not (node.tolerant and len(failed) < len(results)):
            cause = self.records[failed[0]]
            reason = cause.reason if cause.status == "skipped" else f"{cause.task} failed"
            return self._conclude(node, Assessment("fail", reason), Record(node.name, "skipped", reason))

        started = time.monotonic()
        try:
            state = self._bring_up_to_date(node, [results[need] if need else None for need in node.needs])
        except (BuildError, OSError) as error:
            state = Assessment("fail", "interrupted" if self._sandbox.closed else describe(error))
        if objection := objection_to(node, state.result):
            state = Assessment("fail", objection, state.result)
        if state.need == "none":
            return self._conclude(node, state, None)

        root_cause = self._root_cause(node) if state.inherited else None
        record = Record(node.name, STATUS.get(state.need, "failed"), root_cause or state.reason)
        if state.need != "fresh":
            record = replace(record, seconds=round(time.monotonic() - started, 2))
        if state.result:
            record = replace(record, summary=state.result.summary, warnings=state.result.warnings)
        return self._conclude(node, state, record)

    def _conclude(self, node: Node, state: Assessment, record: Record | None) -> Result | None:
        self.survey.settle(node, state if state.need == "fail" else replace(state, need="fresh"))
        if record:
            self.records[node] = record
            self._observer.finished(record)
        return None if state.need == "fail" else state.result

    def _bring_up_to_date(self, node: Node, given: list[Result | None]) -> Assessment:
        for _ in range(ATTEMPTS):
            state = self.survey.assess(node, given)
            if state.need == "build":
                with self._observer.activity(node.name) as activity:
                    made = self._produce(node, given, state, activity)
                if made is None:
                    continue
                state = made
            if state.result and state.need != "none":
                self._store.mark_used(state.key, state.result)
                if state.need != "fresh":
                    self.view.publish(node, state.result, state.key, state.ingredients)
            return state
        raise BuildError("The step's input files kept changing while it ran.", "Build again once they are written.")

    def _produce(
        self, node: Node, given: list[Result | None], state: Assessment, activity: Activity
    ) -> Assessment | None:
        """None if an input was edited meanwhile: the result would then belong to no key."""
        waiting = f"{node.name} waits for the same work, which is already under way"
        with (
            self._store.making(state.key, lambda: activity.say(waiting)),
            self._store.scratch(state.key) as scratch,
        ):
            before = _signatures(state.work)
            now = self.survey.assess(node, given)
            if now.result:
                return now
            if now.key != state.key:
                return None
            assert state.work is not None
            if not isinstance(state.work, Step):
                state.work.fetch(scratch, activity)
                self._store.take(scratch, self.view.digests)
                pinned = self.survey.assess(node, given)
                return replace(pinned, need="build", reason=state.reason) if pinned.result else None

            from toolchain.engine.runner import run_step  # a build with nothing to do never needs it

            log = self.view.log(node.name)
            try:
                with self._store.turn_of(state.work, lambda: activity.progress("waiting for its turn")):
                    notes = run_step(
                        state.work, scratch, log=log, timeout=self._timeout, sandbox=self._sandbox, activity=activity
                    )
            except BuildError:
                if _signatures(state.work) == before:
                    raise
            after = _signatures(state.work)
            if edited := [path for path in before if before[path] != after[path]]:
                activity.say(f"{shown(edited[0])} changed during {node.name}, which starts again")
                return None
            result = Result(self._store.take(scratch / "out", self.view.digests), *notes)
            self._store.put(state.key, result)
            return replace(state, result=result)

    def _root_cause(self, node: Node) -> str | None:
        """Why the nearest rerun upstream ran: "0042.jpg changed" says more than "input samples changed"."""
        for earlier in filter(None, node.needs):
            record = self.records.get(earlier)
            if record and record.status in ("built", "restored") and " changed" in record.reason:
                return record.reason
            if record is None and (cause := self._root_cause(earlier)):
                return cause
        return None


def write_last_run(artifacts: Path, records: list[Record]) -> None:
    steps = [
        {"task": record.task, "status": record.status, "reason": record.reason, "seconds": record.seconds}
        | ({"warnings": record.warnings} if record.warnings else {})
        for record in records
    ]
    write_json(artifacts / "last-run.json", {"schema": 1, "steps": steps})


def _signatures(work: Step | Download | None) -> dict[Path, str | None]:
    paths = [path for _, path in input_files(work)] if isinstance(work, Step) else []
    return {path: signature(path) if path.exists() else None for path in paths}
