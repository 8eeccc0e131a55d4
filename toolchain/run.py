"""One doit process's build, from its first step to what it prints at the end."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from doit import get_var
from doit.exceptions import TaskFailed
from rich.text import Text

from toolchain.bench.record import record_run
from toolchain.engine.graph import Node, TaskId, lineage
from toolchain.engine.scheduling.build import LAST_RUN
from toolchain.engine.scheduling.repair import RepairingBuild
from toolchain.errors import abbreviate
from toolchain.project_graph import ProjectGraph
from toolchain.records.report import VariantResult
from toolchain.release.marks import remove_marks
from toolchain.release.pages.publish import REPORTS, publish
from toolchain.terminal.bench import print_conclusion
from toolchain.terminal.results import print_results, print_tally
from toolchain.terminal.steps import StepPrinter, console_on, printable

SCORING = ("build", "bundle", "validate", "rehearse")  # tasks that end with the results table


class Misused(TaskFailed):  # type: ignore[misc]
    """The failure of a task that doit was told to run in the wrong way. Unlike others, no step has reported it."""


class Run:
    """What the tasks and the reporter of one doit process share."""

    def __init__(self, project_graph: ProjectGraph) -> None:
        self.project_graph = project_graph
        self.printer = StepPrinter(console_on())
        project = project_graph.project
        self.build = RepairingBuild(
            graph=project_graph.graph,
            artifacts=project.artifacts,
            observer=self.printer,
            timeout=project.info.timeout,
        )
        self._process: int | None = None
        self._started = time.monotonic()
        self._deferred_failures: set[Node] = set()  # the nodes of whose failure doit is not told
        self._wants_results = False
        self._interrupted = False

    def begin(self, tasks: Sequence[TaskId], selected: Sequence[Node]) -> set[str]:
        """Opens the build for the selected nodes, and returns the names of the tasks that are up to date."""
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN:  # nohup must still work
                signal.signal(each, self._interrupt)
        wanted = lineage(selected)
        # doit drops a task whose dependency failed, but a bundle goes on with the models that passed.
        # So failures on the way to a bundle are kept from doit until that bundle is done.
        self._deferred_failures = set(lineage(earlier for node in wanted if node.tolerant for earlier in node.upstream))
        self._wants_results = any(task.stage in SCORING for task in (*tasks, *(node.id for node in wanted)))
        with self._or_no_reports():
            self.build.open()
        self._process = os.getpid()
        fresh = self.build.settle_fresh(wanted)
        if self.build.has_work:  # a run that is killed must not leave an earlier one's verdict
            self.build.reports.remove(REPORTS)
        return {node.name for node in self.project_graph.graph if node in fresh}

    def make(self, nodes: Sequence[Node], *, is_group: bool) -> TaskFailed | None:
        """Makes the nodes of one task, and returns a failure if doit should be told of one."""
        if self._process != os.getpid():
            return Misused("edgekiln's tasks need its own reporter, and threads: leave out -r and -P.")
        for node in nodes:
            self.build.make(node)
        failed = self.build.has_failures and any(self.build.make(node) is None for node in lineage(nodes))
        if failed and (is_group or nodes[0] not in self._deferred_failures):
            return TaskFailed("", report=False)
        return None

    def end(self) -> None:
        """Finishes the uploads, writes the reports, and prints the outcome."""
        try:
            if not self._interrupted:
                self.build.finish_sharing()
        finally:
            self._conclude()

    def _conclude(self) -> None:
        self.build.stop()
        self.printer.close()
        if self._process is None:
            return
        try:
            with self._or_no_reports():
                timed = record_run(self.project_graph.benchmarks, self.build, get_var("tag") or "", self._interrupted)
                if not self._interrupted and (withdrawn := self.build.withdraw_outdated()):
                    self.printer.say(f"Removed from artifacts/, being out of date: {abbreviate(withdrawn)}")
                if unsigned := self.build.artifacts.unsigned:
                    self.printer.say(f"Removed the signature of what is gone or has changed: {abbreviate(unsigned)}")
                results = publish(self.build, self.project_graph.release)
        finally:
            self.build.close()
        console = self.printer.console
        for warning in self.build.warnings:
            console.print(Text.assemble(("warning  ", "yellow"), printable(warning)))
        self._sum_up(results)
        if timed:
            print_conclusion(console, *timed)

    def _sum_up(self, results: Sequence[VariantResult]) -> None:
        console = self.printer.console
        print_tally(console, self.build.steps, f"in {time.monotonic() - self._started:.1f} s")
        if self._interrupted:
            console.print("Interrupted. The next run resumes from here.")
        elif self._wants_results:
            print_results(console, results)
            console.print(
                "Report: artifacts/report-private.html. "
                "Without your samples or their names, to pass on: artifacts/report.html"
            )

    def clean(self, name: str, node: Node | None, dry_run: bool) -> None:
        """Removes a node's files from artifacts/ for `doit clean`. Without a node, it removes the reports."""
        artifacts = self.build.artifacts
        reports = self.build.reports
        if node:
            ours = []
            files = artifacts.files_of(node.name)
        else:
            ours = [report for report in (*REPORTS, LAST_RUN) if reports.is_ours(report)]
            files = [report.name for report in ours]
        for file in files:
            if (artifacts.folder / file).is_file():
                self.printer.console.print(f"{name} - removing artifacts/{file}")
        if dry_run:
            return
        if node and artifacts.withdraw(node.name):
            if any(each.variant.compiled is node for each in self.project_graph.candidates):
                remove_marks(reports, f"{node.folder}/")
            ours = list(REPORTS)  # since they list the files that are gone
        reports.remove(ours)

    @contextmanager
    def _or_no_reports(self) -> Iterator[None]:
        """Removes the old reports if no new one can be written, as on a full disk. They must not stand for this run."""
        try:
            yield
        except OSError:
            self.build.reports.remove((*REPORTS, LAST_RUN))
            raise

    def _interrupt(self, number: int, _: object) -> None:
        if not self._interrupted:
            self._interrupted = True
            raise SystemExit(128 + number)
