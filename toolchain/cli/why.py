"""`edgekiln why`: what a build would do, without doing it."""

from fnmatch import fnmatchcase
from pathlib import Path

from toolchain.cli import Commands
from toolchain.engine.graph import Node, lineage
from toolchain.engine.paths import store_folder
from toolchain.engine.scheduling.staleness import Staleness
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph
from toolchain.terminal.steps import console_on
from toolchain.terminal.tables import print_table

VERBS = {"build": "build", "restore": "restore", "wait": "maybe build", "fail": "fail"}


def register(commands: Commands) -> None:
    command = commands.add_parser("why", help="say what a build would run, and which input changed")
    command.add_argument("task", nargs="?", default="build", help="a task's name or pattern (default: build)")
    command.set_defaults(run=why)


def why(task: str) -> None:
    project_graph = ProjectGraph.load(Path.cwd())
    console = console_on()
    named = {str(group): nodes for group, nodes in project_graph.groups().items()}
    named |= {node.name: [node] for node in project_graph.graph}
    matching = [nodes for name, nodes in named.items() if fnmatchcase(name, task)]
    if not matching:
        raise BuildError(f"No task matches {task!r}. {suggest(task, named)}")

    artifacts = ArtifactsFolder(project_graph.project.artifacts)
    survey = Staleness(store=Store(store_folder()), artifacts=artifacts, graph=project_graph.graph)

    def asked_by(node: Node) -> list[Node]:
        survey.forecast(node)
        return survey.asked_by(node)

    rows: dict[str, tuple[str, str, str]] = {}
    for node in lineage((node for nodes in matching for node in nodes), asked_by):
        state = survey.forecast(node)
        # Without a receipt, a waiting node may turn out only to hand files on. Its cause is listed anyway.
        is_known_to_work = state.action != "wait" or artifacts.receipts.get(node.name) or node.folder
        if state.action in VERBS and is_known_to_work:
            # A task's draft comes before it, and knows the cause.
            rows.setdefault(node.name, (node.name, VERBS[state.action], state.reason.splitlines()[0]))
    if rows:
        print_table(console, ("Task", "Would", "Because"), rows.values())
    else:
        console.print(f"{task} is up to date: nothing would run.")
