"""The project's graph as doit tasks. doit selects, orders and schedules; the engine decides what is stale."""

import gc
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TextIO

from doit.action import BaseAction
from doit.exceptions import InvalidCommand, InvalidDodoFile, TaskFailed
from doit.reporter import ConsoleReporter
from doit.task import Task

from toolchain.system import check_system

gc.set_threshold(1_000_000)  # our modules and a large graph are many objects, and none of them is garbage
check_system()  # before any module that needs Linux is imported
# doit puts the project's folder first, where a user's statistics.py would take the place of Python's.
sys.path.insert(0, sysconfig.get_path("stdlib"))

from toolchain.engine.files import error_text
from toolchain.engine.graph import Node, TaskId, lineage
from toolchain.engine.observer import StepRecord
from toolchain.engine.remote.cache import remote_cache
from toolchain.engine.scheduling.build import LAST_RUN, write_last_run
from toolchain.engine.scheduling.machines import room_for_steps
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.reports import ReportFiles
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import STAGES, ProjectGraph
from toolchain.release.pages.publish import REPORTS, write_refusal
from toolchain.run import Misused, Run

COMMANDS_THAT_RUN_NOTHING = {"list", "info", "help", "clean", "forget", "ignore", "tabcompletion"}
STEPS_WITH_A_SHARED_CACHE = 8


class Make(BaseAction):  # type: ignore[misc]
    """The action of each of our tasks.

    It is no PythonAction, since those swap sys.stdout, which threads would leave swapped.
    """

    def __init__(self, run: Run, nodes: Sequence[Node], is_group: bool) -> None:
        self.run = run
        self.nodes = nodes
        self._is_group = is_group
        self.result = None
        self.out = None
        self.err = None
        self.values: dict[str, object] = {}

    def execute(self, out: TextIO | None = None, err: TextIO | None = None) -> TaskFailed | None:
        return self.run.make(self.nodes, is_group=self._is_group)

    def __str__(self) -> str:
        return "edgekiln"


class KilnTask(Task):  # type: ignore[misc]
    """A doit task for one node, or for a group of nodes such as `validate:rknn`."""

    def __init__(self, run: Run, task: TaskId, nodes: Sequence[Node], needs: Sequence[Node], **traits: Any) -> None:
        self.run = run
        self.id = task
        self.nodes = nodes
        action = Make(run, nodes, is_group=run.project_graph.graph.get(task) is None)
        super().__init__(str(task), [action], task_dep=[each.name for each in needs], **traits)

    def clean(self, outstream: TextIO, dryrun: bool) -> None:
        for node in self.nodes:
            self.run.clean(self.name, node, dryrun)
        if self.name == "build":
            self.run.clean(self.name, None, dryrun)


class Reporter(ConsoleReporter):  # type: ignore[misc]
    """Opens and closes the run. The user's own tasks in dodo.py are reported as doit would."""

    _run: Run | None = None

    def initialize(self, tasks: Mapping[str, Task], selected_tasks: Sequence[str]) -> None:
        ours = _ours_among(selected_tasks, tasks)
        if not ours:
            return
        run = ours[0].run
        self._run = run
        nodes = [node for task in ours for node in task.nodes]
        try:
            fresh = run.begin([task.id for task in ours], nodes)
        except OSError as error:
            raise _unwritable(error) from None
        for task in tasks.values():
            task.task_dep = [name for name in task.task_dep if name not in fresh]

    def execute_task(self, task: Task) -> None:
        if not isinstance(task, KilnTask):
            super().execute_task(task)

    def add_failure(self, task: Task, fail: TaskFailed) -> None:
        if not isinstance(task, KilnTask):
            super().add_failure(task, fail)
        elif isinstance(fail, Misused):
            self.write(f"{fail.message}\n")
        elif task.name in task.run.project_graph.graph.nodes:
            task.run.make(task.nodes, is_group=False)  # doit dropped it; this records it as skipped

    def complete_run(self) -> None:
        super().complete_run()
        if self._run:
            try:
                self._run.end()
            except OSError as error:
                raise _unwritable(error) from None
        gc.freeze()  # or Python would search all of it for garbage as it exits


def _ours_among(selected: Sequence[str], tasks: Mapping[str, Task]) -> list[KilnTask]:
    """Returns our tasks that are selected, or that a selected task of the user's depends on."""
    names = list(selected)
    for name in names:  # the list grows meanwhile
        if not isinstance(tasks[name], KilnTask):
            names += [each for each in tasks[name].task_dep if each not in names]
    return [tasks[name] for name in names if isinstance(tasks[name], KilnTask)]


def _unwritable(error: OSError) -> Any:
    return InvalidCommand(f"{error_text(error)}\nartifacts/ and the store (EDGEKILN_CACHE) must be writable.")


def steps_at_once() -> int:
    """Returns how many steps doit may have under way. Those that find no core free can wait for a server meanwhile."""
    if remote_cache():
        return max(room_for_steps(), STEPS_WITH_A_SHARED_CACHE)
    return room_for_steps()


DOIT_CONFIG = {
    "default_tasks": ["build"],
    "reporter": Reporter,
    "continue": True,
    "num_process": steps_at_once(),
    "par_type": "thread",  # the work is in subprocesses
    "backend": "sqlite3",
    "dep_file": ":memory:",
}


def task_edgekiln() -> Iterator[Task]:
    """Yields all the tasks of the project in the current folder. doit finds this function by its name."""
    arguments = sys.argv[1:]
    root = Path.cwd()
    try:
        run = Run(ProjectGraph.load(root))
    except (BuildError, OSError) as error:
        if (root / "models.toml").exists() and COMMANDS_THAT_RUN_NOTHING.isdisjoint(arguments):
            _report_refusal(root, str(error))
        raise InvalidDodoFile(str(error)) from None
    tasks = list(_tasks(run))
    _check_selection(arguments, [task.id for task in tasks])
    gc.freeze()
    yield from tasks


def _report_refusal(root: Path, reason: str) -> None:
    """Reports that models.toml cannot be read, so that CI never shows the reports of an earlier run."""
    reports = ReportFiles(ArtifactsFolder(root / "artifacts"))
    with suppress(OSError):
        reports.remove((*REPORTS, LAST_RUN))
        write_last_run(reports, [StepRecord(task="models.toml", status="failed", reason=reason)])
        write_refusal(reports, reason)


def _tasks(run: Run) -> Iterator[KilnTask]:
    for node in run.project_graph.graph:
        yield KilnTask(run=run, task=node.id, nodes=[node], needs=node.upstream, subtask_of=node.id.stage)

    docs = {TaskId(stage): doc for stage, doc in {"build": "Everything, up to the bundles", **STAGES}.items()}
    for target in {each.target for each in run.project_graph.candidates}:
        docs |= {TaskId(stage, target): f"Only for {target}" for stage in ("compile", "validate")}
    for task, nodes in run.project_graph.groups().items():
        # One model's own checks come first anyway.
        checks_first = [node for node in lineage(nodes) if node.preflight] if len(task.path) < 2 else []
        needs = list(dict.fromkeys([*checks_first, *nodes]))
        doc = docs.get(task)
        yield KilnTask(
            run=run,
            task=task,
            nodes=nodes,
            needs=needs,
            doc=doc,
            subtask_of=None if doc else task.stage,
            has_subtask=True,
        )


def _check_selection(arguments: Sequence[str], tasks: Sequence[TaskId]) -> None:
    """Refuses a name that matches no task. doit takes such a pattern for success, and cannot suggest a name."""
    stages = {task.stage for task in tasks}
    names = list(map(str, tasks))
    for wanted in arguments:
        is_our_pattern = wanted.startswith("*") or ("*" in wanted and ":" in wanted)
        is_ours = is_our_pattern or TaskId.parse(wanted).stage in stages
        if is_ours and not any(fnmatchcase(name, wanted) for name in names):
            raise InvalidCommand(f"No task matches {wanted!r}. {suggest(wanted, names)}")
