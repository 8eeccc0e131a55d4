"""`edgekiln why`: what a build would do, without doing it."""

from fnmatch import fnmatchcase
from pathlib import Path

from toolchain.cli import Commands
from toolchain.engine.graph import lineage
from toolchain.engine.places import store_folder
from toolchain.engine.store import Store
from toolchain.engine.survey import Survey
from toolchain.engine.view import View
from toolchain.errors import BuildError, suggest
from toolchain.pipeline import Pipeline
from toolchain.terminal.results import print_table
from toolchain.terminal.steps import console_on

VERBS = {"build": "build", "restore": "restore", "wait": "maybe build", "fail": "fail"}


def register(commands: Commands) -> None:
    command = commands.add_parser("why", help="say what a build would run, and which input changed")
    command.add_argument("task", nargs="?", default="build", help="a task's name or pattern (default: build)")
    command.set_defaults(run=why)


def why(task: str) -> None:
    pipeline, console = Pipeline.load(Path.cwd()), console_on()
    named = pipeline.groups() | {node.name: [node] for node in pipeline.graph}
    matching = [nodes for name, nodes in named.items() if fnmatchcase(name, task)]
    if not matching:
        raise BuildError(f"No task matches {task!r}. {suggest(task, named)}")

    view = View(pipeline.project.artifacts)
    survey, rows = Survey(Store(store_folder()), view), []
    for node in lineage(node for nodes in matching for node in nodes):
        state = survey.forecast(node)
        # Without a receipt, a waiting node may turn out only to hand files on. Its cause is listed anyway.
        if state.need in VERBS and (state.need != "wait" or view.receipts.get(node.name) or node.folder):
            rows.append((node.name, VERBS[state.need], state.reason.splitlines()[0]))
    if rows:
        print_table(console, ("Task", "Would", "Because"), rows)
    else:
        console.print(f"{task} is up to date: nothing would run.")
