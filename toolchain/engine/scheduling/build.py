"""Brings nodes up to date in one run, and keeps the record of it."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial

from toolchain.engine.files import check_room, error_text, locked, replacing
from toolchain.engine.graph import Graph, Node, Result, Step, lineage
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.observer import Observer, Status, StepRecord
from toolchain.engine.scheduling.executor import Executor
from toolchain.engine.scheduling.staleness import NodeState, Staleness, UnansweredError, with_verdict
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.failures import Failure, Failures
from toolchain.engine.store.local import Store
from toolchain.engine.store.reports import ReportFile, ReportFiles
from toolchain.errors import BuildError
from toolchain.records.log import LogEnd

ATTEMPTS = 3  # at a step whose inputs are being edited
STATUS: dict[str, Status] = {"fresh": "fresh", "restore": "restored", "build": "built"}
NOT_FRESH = ("built", "restored", "failed")
LAST_RUN = ReportFile("last-run.json", r'\{\n  "schema": \d+,\n  "steps"')


class Build:
    """Brings a graph's nodes up to date. `make` may be called from several threads."""

    def __init__(
        self, graph: Graph, store: Store, artifacts: ArtifactsFolder, observer: Observer, timeout: float
    ) -> None:
        self.graph = graph
        self.artifacts = artifacts
        self.staleness = Staleness(store=store, artifacts=artifacts, graph=graph)
        self.records: dict[Node, StepRecord] = {}
        self.reports = ReportFiles(artifacts)
        self.has_failures = False
        self.has_work = False
        self._failures = Failures(artifacts.state / "failures.json")
        self._tried: dict[Node, KeyParts | None] = {}  # the key of each step that is running, or that ran and failed
        self._drafted: dict[tuple[str, str], StepRecord] = {}  # by task and key. See `Graph.supersede`
        self._store = store
        self._observer = observer
        self._executor = Executor(store=store, artifacts=artifacts, keys=self.staleness.keys, timeout=timeout)
        self._results: dict[Node, Result | None] = {}
        self._causes: dict[Node, str] = {}  # the change that made each run again
        self._mutexes: defaultdict[Node, threading.Lock] = defaultdict(threading.Lock)
        self._held = ExitStack()

    def open(self) -> None:
        """Takes the locks of the project and the store, and clears away what a killed run has left."""
        say = self._observer.say
        self._held.enter_context(
            locked(self.artifacts.state / "lock", on_wait=lambda: say("Waiting for another build of this project"))
        )
        self._held.enter_context(self._store.in_use(on_wait=lambda: say("Waiting for the store to be pruned")))
        self._failures.load()
        gitignore = self.artifacts.folder / ".gitignore"
        if not gitignore.exists():
            with replacing(gitignore, self.artifacts.state) as temporary:
                temporary.write_text("*\n")
        for leftover in self.artifacts.state.glob(".*.part"):
            leftover.unlink()

    def settle_fresh(self, nodes: Iterable[Node]) -> set[Node]:
        """Concludes the nodes that need nothing done, which is quicker in one pass than through a scheduler.

        Each must come after its upstream. Whatever is amiss with the others is left for `make` to find.
        """
        for node in nodes:
            self._settle_if_fresh(node)
        return set(self._results)

    def make(self, node: Node) -> Result | None:
        """Brings a node up to date and returns its result, or None if it or something that it needs has failed."""
        with self._mutexes[node]:
            if node not in self._results:
                given = {earlier: self.make(earlier) for earlier in node.upstream}
                self._results[node] = self._make(node, given)
            return self._results[node]

    @property
    def steps(self) -> list[StepRecord]:
        """The records of this run, each once, though a task may share one with its draft."""
        return list(dict.fromkeys(self.records.values()))

    @property
    def warnings(self) -> list[str]:
        """The warnings about this run. Those about a result are in its record."""
        return list(dict.fromkeys([*self._executor.warnings, *self.reports.warnings]))

    def finish_sharing(self) -> None:
        if self._executor.shared and self._executor.shared.is_pushing:
            with self._observer.activity("shared cache") as activity:
                self._executor.shared.finish(partial(activity.progress, "uploading"))

    def stop(self) -> None:
        """Ends every worker and every transfer."""
        self._executor.stop()

    def failure_of(self, node: Node) -> str | None:
        """Returns why a node failed in this run, or in an earlier one if nothing that it depends on has changed."""
        record = self.records.get(node)
        if record and record.status != "skipped":
            return record.reason if record.status == "failed" else None
        failure = self._failures.by_task.get(node.name)
        if failure is None:
            return None
        state = self.staleness.forecast(node)
        if failure.key:
            still_fails = state.key == failure.key and state.result is None
        else:
            still_fails = state.action == "fail" and state.reason == failure.reason
        return failure.reason if still_fails else None

    def withdraw_outdated(self) -> list[str]:
        """Clears artifacts/ of what is known to be out of date, and of what the project no longer asks for."""
        # This comes first, since planning those nodes shows which others they still ask for.
        not_made = [node for node in self.graph if node.folder and not self._results.get(node)]
        outdated = [node for node in not_made if self._is_outdated(node)]
        withdrawn = []
        for task in self.artifacts.receipts.tasks():
            if task not in self.graph.nodes and task not in self.staleness.unlisted:
                withdrawn += self.artifacts.withdraw(task)
                self.artifacts.receipts.drop(task)
        for node in outdated:
            withdrawn += self.artifacts.withdraw(node.name)
        return withdrawn

    def close(self) -> None:
        """Writes the record of this run, and releases the locks."""
        with self._held:
            write_last_run(self.reports, self.steps, self.warnings)
            self._failures.save(self.graph.nodes)
            self.artifacts.hashes.save()

    def _settle_if_fresh(self, node: Node) -> None:
        if node in self._results or not all(earlier in self._results for earlier in node.upstream):
            return
        with suppress(BuildError, OSError, UnansweredError):
            state = self.staleness.assess(node, self._results, self._fresh_result)
            self.has_work |= state.action in ("build", "restore")
            if with_verdict(node, state).action in ("none", "fresh"):
                self._put_to_use(node, state)
                self._results[node] = self._conclude(node, state)

    def _fresh_result(self, wanted: Node) -> Result:
        """Returns the result of a node that a plan has asked for, if that node needs nothing done."""
        if wanted not in self._results:
            for node in lineage([wanted]):
                self._settle_if_fresh(node)
        if result := self._results.get(wanted):
            return result
        raise UnansweredError(NodeState("wait"))

    def _made_result(self, wanted: Node) -> Result:
        """Makes a node that a plan has asked for, and returns its result.

        If it fails, the node that asked fails for the same reason, since reports know only the graph's nodes.
        """
        if result := self.make(wanted):
            return result
        states = (self.staleness.forecast(node) for node in lineage([wanted]))
        cause = next(state for state in states if state.action == "fail")
        raise UnansweredError(NodeState("fail", cause.reason, key_parts=cause.key_parts))

    def _is_outdated(self, node: Node) -> bool:
        """Says whether a node's published files are known to be out of date.

        Neither input that is refused at a preflight check nor a store that was pruned makes them so.
        """
        receipt = self.artifacts.receipts.get(node.name)
        if not receipt or not receipt.files or self.staleness.forecast(node).key == receipt.key:
            return False
        if receipt.needs and receipt.needs != [need.name for need in node.needs]:
            return True
        steps = lineage([node])
        heavy = [each for each in steps if not each.preflight]
        if any(self.records[each].status in NOT_FRESH for each in heavy if each in self.records):
            return True
        refused = any(each.preflight and self.failure_of(each) for each in steps)
        return not refused and any(map(self._has_new_key, heavy))

    def _has_new_key(self, node: Node) -> bool:
        key = self.staleness.forecast(node).key
        receipt = self.artifacts.receipts.get(node.name)
        return bool(key and receipt and key != receipt.key)

    def _make(self, node: Node, results: Mapping[Node, Result | None]) -> Result | None:
        failed = [earlier for earlier, result in results.items() if result is None]
        can_go_on = node.tolerant and len(failed) < len(results)
        if failed and not can_go_on:
            cause = self.records[failed[0]]
            reason = cause.reason if cause.status == "skipped" else f"{cause.task} failed"
            return self._conclude(node, NodeState("fail", reason), skipped=True)

        started = time.monotonic()
        try:
            state = with_verdict(node, self._bring_up_to_date(node, results))
        except UnansweredError as unanswered:
            state = unanswered.state
        except (BuildError, OSError) as error:
            reason = "interrupted" if self._executor.stopped else error_text(error)
            state = NodeState("fail", reason, key_parts=self._tried.get(node))
        return self._conclude(node, state, seconds=round(time.monotonic() - started, 2))

    def _conclude(self, node: Node, state: NodeState, *, seconds: float = 0.0, skipped: bool = False) -> Result | None:
        """Records what became of a node, and returns its result, or None if it failed."""
        if state.action in ("fail", "fresh"):
            self.staleness.settle(node, state)
        else:
            self.staleness.settle(node, replace(state, action="fresh"))
        # "0042.jpg changed" says more than "input samples changed".
        upstream_cause = next(filter(None, map(self._causes.get, node.needs)), "")
        reason = state.reason
        if upstream_cause and state.inherited and state.changed:
            reason = upstream_cause
        if state.action == "none":
            self._causes[node] = upstream_cause
        else:
            self._causes[node] = reason if state.changed else ""
            status = "skipped" if skipped else STATUS.get(state.action, "failed")
            record = StepRecord(
                task=node.name,
                status=status,
                reason=reason,
                seconds=0.0 if status == "fresh" else seconds,
                summary=state.result.summary if state.result else "",
                warnings=state.result.warnings if state.result else (),
                is_first=state.is_first,
            )
            self._record(node, state.key, record)
        if state.action != "fail":
            self._failures.by_task.pop(node.name, None)
        elif not skipped and not self._executor.stopped:
            self._failures.by_task[node.name] = Failure(state.key, state.reason)
        if state.action == "fail":
            self.has_failures = True
            return None
        return state.result

    def _record(self, node: Node, key: str, record: StepRecord) -> None:
        """Keeps and announces a step's record. A task that ends as its draft did is announced only once."""
        if self.staleness.is_draft(node):
            if record.status == "fresh":
                return
            self._drafted[node.name, key] = record
        elif (drafted := self._drafted.get((node.name, key))) and _ended_alike(drafted, record):
            self.records[node] = drafted
            return
        self.records[node] = record
        self._observer.finished(record)

    def _bring_up_to_date(self, node: Node, given: Mapping[Node, Result | None]) -> NodeState:
        ask = cache(self._made_result)  # it is assessed again under a lock, and must then make nothing
        for attempt in range(ATTEMPTS):
            state = self.staleness.assess(node, given, ask, afresh=attempt > 0)
            if state.action == "build":
                if node.room:
                    check_room(self._store.folder, node.room(given), "Validating this model and its variants")
                self._tried[node] = state.key_parts if isinstance(state.work, Step) else None
                reassess = partial(self.staleness.assess, node, given, ask, afresh=True)
                with self._observer.activity(node.name) as activity:
                    made = self._executor.produce(node, state, reassess, activity)
                if made is None:
                    continue
                state = made
                del self._tried[node]
            self._put_to_use(node, state)
            return state
        raise BuildError("The step's input files kept changing while it ran.", "Build again once they are written.")

    def _put_to_use(self, node: Node, state: NodeState) -> None:
        """Marks a result as used, offers it to the shared cache, and publishes its files in artifacts/."""
        if not (state.result and state.key_parts):
            return
        self._store.mark_used(state.key, state.result)
        self._executor.share(state)
        if self.staleness.is_draft(node):
            return
        if state.action != "fresh":
            self.artifacts.publish(node, state.result, state.key_parts, self._store.has)
        if end := LogEnd.find(state.result.files):
            self.artifacts.end_log(node.name, end.text)


def _ended_alike(drafted: StepRecord, record: StepRecord) -> bool:
    return (drafted.status == "failed") == (record.status == "failed")


def write_last_run(reports: ReportFiles, records: list[StepRecord], warnings: Sequence[str] = ()) -> None:
    """Writes artifacts/last-run.json."""
    steps = []
    for record in records:
        step: dict[str, object] = {
            "task": record.task,
            "status": record.status,
            "reason": record.reason,
            "seconds": record.seconds,
        }
        if record.warnings:
            step["warnings"] = record.warnings
        steps.append(step)
    document: dict[str, object] = {"schema": 1, "steps": steps}
    if warnings:
        document["warnings"] = warnings
    reports.write(LAST_RUN, json.dumps(document, indent=2) + "\n")
