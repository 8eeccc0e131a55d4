"""One run: brings nodes up to date, and keeps the record of it."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from toolchain.engine.accounts import Account, Accounts
from toolchain.engine.failures import Failure, Failures
from toolchain.engine.files import locked, replacing
from toolchain.engine.graph import Graph, Node, Result, Step, lineage
from toolchain.engine.observer import Observer, Record, Status
from toolchain.engine.producer import Producer
from toolchain.engine.store import Store
from toolchain.engine.survey import AbsentError, Assessment, Survey, describe, objection_to
from toolchain.engine.view import View
from toolchain.errors import BuildError

ATTEMPTS = 3  # at a step whose inputs are being edited
STATUS: dict[str, Status] = {"fresh": "fresh", "restore": "restored", "build": "built"}
MOVED = ("built", "restored", "failed")
LAST_RUN = Account("last-run.json", r'\{\n  "schema": \d+,\n  "steps"')


@dataclass(frozen=True)
class Made:
    result: Result | None
    upstream: dict[Node, Result | None]
    losses: int  # how many results had been lost when these were seen


class Build:
    """`make` may be called from several threads."""

    def __init__(self, graph: Graph, store: Store, view: View, observer: Observer, timeout: float) -> None:
        self.graph, self.view = graph, view
        self.survey = Survey(store, view)
        self.records: dict[Node, Record] = {}
        self.accounts = Accounts(view)
        self.has_failures = self.has_work = False
        self._failures = Failures(view.state / "failures.json")
        self._tried: dict[Node, str] = {}  # the key of each step that is running, or that ran and failed
        self._store, self._observer = store, observer
        self._producer = Producer(store, view, timeout)
        self._made: dict[Node, Made] = {}
        self._lost: dict[Node, int] = {}  # those whose files the shared cache could not give, numbered from 1
        self._losing = threading.Lock()
        self._mutexes: defaultdict[Node, threading.Lock] = defaultdict(threading.Lock)
        self._held = ExitStack()

    def open(self) -> None:
        say = self._observer.say
        self._held.enter_context(
            locked(self.view.state / "lock", on_wait=lambda: say("Waiting for another build of this project"))
        )
        self._held.enter_context(self._store.in_use(on_wait=lambda: say("Waiting for the store to be pruned")))
        self._failures.load()
        if not (ignored := self.view.folder / ".gitignore").exists():
            with replacing(ignored, self.view.state) as temporary:
                temporary.write_text("*\n")
        for leftover in self.view.state.glob(".*.part"):
            leftover.unlink()

    def settle_fresh(self, nodes: Iterable[Node]) -> set[Node]:
        """Concludes those that need nothing done, which is quicker in one pass than through a scheduler.

        Each must come after its upstream. Whatever is amiss with the others is left for `make` to find.
        """
        for node in nodes:
            with suppress(BuildError, OSError):
                if all(earlier in self._made for earlier in node.upstream):
                    upstream = {earlier: self._made[earlier].result for earlier in node.upstream}
                    state = self.survey.assess(node, [upstream[need] if need else None for need in node.needs])
                    self.has_work |= state.need in ("build", "restore")
                    if state.need in ("none", "fresh") and not objection_to(node, state.result):
                        self._put_to_use(node, state)
                        self._made[node] = Made(self._conclude(node, state), upstream, 0)
        return set(self._made)

    def make(self, node: Node) -> Result | None:
        """The node's result, or None if it or something that it needs has failed."""
        with self._mutexes[node]:
            # What was made from a lost result stands only if that result comes out the same again.
            while not (made := self._made.get(node)) or made.losses < len(self._lost):
                losses = len(self._lost)
                upstream = {earlier: self.make(earlier) for earlier in node.upstream}
                if made and made.upstream == upstream and self._lost.get(node, 0) <= made.losses:
                    self._made[node] = replace(made, losses=losses)
                    continue
                with suppress(AbsentError):
                    self._made[node] = Made(self._make(node, upstream, losses), upstream, losses)
            return made.result

    @property
    def warnings(self) -> list[str]:
        """About this run. Those about a result are in its record."""
        return list(dict.fromkeys([*self._producer.warnings, *self.accounts.warnings]))

    def finish_sharing(self) -> None:
        if self._producer.shared and self._producer.shared.is_pushing:
            with self._observer.activity("shared cache") as activity:
                self._producer.shared.finish(partial(activity.progress, "uploading"))

    def stop(self) -> None:
        """Ends every worker and every transfer."""
        self._producer.stop()

    def failure_of(self, node: Node) -> str | None:
        """Why it failed in this run, or in an earlier one if nothing that it depends on has changed since."""
        if (record := self.records.get(node)) and record.status != "skipped":
            return record.reason if record.status == "failed" else None
        if (failure := self._failures.by_task.get(node.name)) is None:
            return None
        state = self.survey.forecast(node)
        if failure.key:
            return failure.reason if state.key == failure.key and state.result is None else None
        return failure.reason if state.need == "fail" and state.reason == failure.reason else None

    def withdraw_outdated(self) -> list[str]:
        """Clears artifacts/ of what is known to be out of date, and of what the project no longer asks for."""
        withdrawn = []
        for task in self.view.receipts.tasks():
            if task not in self.graph.nodes:
                withdrawn += self.view.withdraw(task)
                self.view.receipts.drop(task)
        for node in self.graph:
            is_current = node in self._made and self._made[node].result
            if node.folder and not is_current and self._is_outdated(node):
                withdrawn += self.view.withdraw(node.name)
        return withdrawn

    def close(self) -> None:
        with self._held:
            write_last_run(self.accounts, list(self.records.values()), self.warnings)
            self._failures.save(self.graph.nodes)
            self.view.digests.save()

    def _is_outdated(self, node: Node) -> bool:
        """Neither input that is refused at a preflight check nor a store that was pruned makes a file so."""
        receipt = self.view.receipts.get(node.name)
        if not receipt or not receipt.files or self.survey.forecast(node).key == receipt.key:
            return False
        if receipt.needs and receipt.needs != [need.name for need in node.needs if need]:
            return True
        steps = lineage([node])
        heavy = [each for each in steps if not each.preflight]
        if any(self.records[each].status in MOVED for each in heavy if each in self.records):
            return True
        refused = any(each.preflight and self.failure_of(each) for each in steps)
        return not refused and any(map(self._has_new_key, heavy))

    def _has_new_key(self, node: Node) -> bool:
        key, receipt = self.survey.forecast(node).key, self.view.receipts.get(node.name)
        return bool(key and receipt and key != receipt.key)

    def _make(self, node: Node, results: dict[Node, Result | None], losses: int) -> Result | None:
        failed = [earlier for earlier, result in results.items() if result is None]
        if failed and not (node.tolerant and len(failed) < len(results)):
            cause = self.records[failed[0]]
            reason = cause.reason if cause.status == "skipped" else f"{cause.task} failed"
            return self._conclude(node, Assessment("fail", reason), skipped=True)

        started = time.monotonic()
        try:
            state = self._bring_up_to_date(node, [results[need] if need else None for need in node.needs])
        except (BuildError, OSError) as error:
            if isinstance(error, AbsentError) and not self._producer.stopped and self._lose(node, error) > losses:
                raise
            state = Assessment("fail", "interrupted" if self._producer.stopped else describe(error))
        if objection := objection_to(node, state.result):
            state = Assessment("fail", objection, state.result)
        return self._conclude(node, state, seconds=round(time.monotonic() - started, 2))

    def _conclude(self, node: Node, state: Assessment, *, seconds: float = 0.0, skipped: bool = False) -> Result | None:
        self.survey.settle(node, state if state.need in ("fail", "fresh") else replace(state, need="fresh"))
        if state.need != "none":
            reason = (self._root_cause(node) if state.inherited else None) or state.reason
            notes = (state.result.summary, state.result.warnings) if state.result else ("", ())
            status = "skipped" if skipped else STATUS.get(state.need, "failed")
            self.records[node] = Record(node.name, status, reason, 0.0 if status == "fresh" else seconds, *notes)
            self._observer.finished(self.records[node])
        if state.need != "fail":
            self._failures.by_task.pop(node.name, None)
        elif not skipped and not self._producer.stopped:
            self._failures.by_task[node.name] = Failure(self._tried.get(node, ""), state.reason)
        if state.need == "fail":
            self.has_failures = True
            return None
        return state.result

    def _bring_up_to_date(self, node: Node, given: list[Result | None]) -> Assessment:
        for attempt in range(ATTEMPTS):
            state = self._assess(node, given, afresh=attempt > 0)
            if state.need == "build":
                self._tried[node] = state.key if isinstance(state.work, Step) else ""
                reassess = partial(self.survey.assess, node, given, afresh=True)
                with self._observer.activity(node.name) as activity:
                    made = self._producer.produce(node.name, state, reassess, activity)
                if made is None:
                    continue
                state = made
                del self._tried[node]
            self._put_to_use(node, state)
            return state
        raise BuildError("The step's input files kept changing while it ran.", "Build again once they are written.")

    def _put_to_use(self, node: Node, state: Assessment) -> None:
        if state.result and state.ingredients:
            self._store.mark_used(state.key, state.result)
            self._producer.share(state)
            if state.need != "fresh":
                self.view.publish(node, state.result, state.ingredients, self._store.has)

    def _assess(self, node: Node, given: list[Result | None], *, afresh: bool) -> Assessment:
        """A plan may read a file that was left in the shared cache."""
        while True:
            try:
                return self.survey.assess(node, given, afresh=afresh)
            except AbsentError as absent:
                with self._observer.activity(node.name) as activity:
                    self._producer.obtain(absent.blobs, activity)

    def _lose(self, node: Node, absent: AbsentError) -> int:
        """Has the steps that made these files run again, each at most once. Gives the count of all losses."""
        with self._losing:
            for earlier in lineage(node.upstream):
                state = self.survey.forecast(earlier)
                if state.key and state.result and not set(absent.blobs).isdisjoint(state.result.files.values()):
                    self._producer.disown(earlier.name, state.key)
                    self._lost.setdefault(earlier, len(self._lost) + 1)
            return len(self._lost)

    def _root_cause(self, node: Node) -> str | None:
        """Why the nearest rerun upstream ran: "0042.jpg changed" says more than "input samples changed"."""
        for earlier in filter(None, node.needs):
            record = self.records.get(earlier)
            if record and record.status in ("built", "restored") and " changed" in record.reason:
                return record.reason
            if record is None and (cause := self._root_cause(earlier)):
                return cause
        return None


def write_last_run(accounts: Accounts, records: list[Record], warnings: Sequence[str] = ()) -> None:
    steps = [
        {"task": record.task, "status": record.status, "reason": record.reason, "seconds": record.seconds}
        | ({"warnings": record.warnings} if record.warnings else {})
        for record in records
    ]
    document = {"schema": 1, "steps": steps} | ({"warnings": warnings} if warnings else {})
    accounts.write(LAST_RUN, json.dumps(document, indent=2) + "\n")
