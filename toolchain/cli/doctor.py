"""`edgekiln doctor`: what is installed, and what stands in the way of a build."""

import os
import platform
import shutil
from pathlib import Path

from rich.console import Console

from toolchain.cli import Commands
from toolchain.config.project import FILE, Project
from toolchain.engine import landlock
from toolchain.engine.environments import Environment
from toolchain.engine.execution import installer
from toolchain.engine.paths import environments_folder, store_folder
from toolchain.engine.sandbox import Sandbox, can_cut_network
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph, toolchains
from toolchain.targets.base import installed_targets
from toolchain.terminal.steps import StepPrinter, console_on
from toolchain.terminal.tables import print_table
from toolchain.version import VERSION


def register(commands: Commands) -> None:
    command = commands.add_parser("doctor", help="check this machine, and list the toolchains")
    command.add_argument("--install", nargs="+", default=[], metavar="TOOLCHAIN", help="install these now")
    command.set_defaults(run=doctor)


def doctor(install: list[str]) -> int:
    console = console_on()
    known = {each.name: each for each in toolchains()}
    for name in install:
        if name not in known:
            raise BuildError(f"There is no toolchain {name!r}. {suggest(name, known)}")
        printer = StepPrinter(console)
        with printer.activity(name) as activity:
            installer.install(known[name], Sandbox(), activity)
        printer.close()

    problems = _check_machine(console)
    project = None
    if Path(FILE).exists():
        try:
            project_graph = ProjectGraph.load(Path.cwd())
            project = project_graph.project
            console.print(f"{FILE}: valid, {len(project_graph.candidates)} variants to build")
        except BuildError as error:
            problems.append(str(error))
    _print_targets(console, project)

    problems += [
        f"{each.variable} names {each.python}, which does not exist."
        for each in known.values()
        if each.own_python and not each.installed
    ]
    console.print()
    rows = [
        (each.name, f"{each.download:,} MB", f"{each.megabytes:,} MB", each.purpose, _state(each))
        for each in known.values()
    ]
    print_table(console, ("Toolchain", "Download", "Size", "Holds", "State"), rows)
    for problem in problems:
        console.print(f"problem: {problem}", style="red")
    return 1 if problems else 0


def _check_machine(console: Console) -> list[str]:
    """Prints the system, the folders and what can be isolated here, and returns the problems with those."""
    console.print(f"edgekiln {VERSION}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    problems = []
    for title, folder in (("Store", store_folder()), ("Toolchains", environments_folder())):
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        console.print(f"{title}: {folder} ({shutil.disk_usage(nearest).free / 1e9:,.0f} GB free)")
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            problems.append(f"{folder} cannot be written to. EDGEKILN_CACHE and EDGEKILN_ENVS move these folders.")
    if can_cut_network():
        console.print("Workers: no network")
    else:
        console.print("Workers: this system cannot cut them off from the network")
    if not landlock.is_available():
        console.print("Your own code: this system has no Landlock, so steps that run it are never reused")
    return problems


def _print_targets(console: Console, project: Project | None) -> None:
    for name, target in installed_targets().items():
        # The project's own settings may say where a compiler is.
        settings = [each[name] for each in project.options.values() if name in each] if project else []
        obstacles = [target.why_unavailable(each) for each in settings or [target.options()]]
        state = next((each for each in obstacles if each), "available")
        console.print(f"Target {name}: {state}".replace("\n", "\n    "))


def _state(environment: Environment) -> str:
    if environment.own_python:
        return f"your own: {environment.python}"
    if environment.installed:
        return "installed"
    version = environment.python_version
    if installer.find_python(version):
        return "installs when first needed"
    return f"installs when first needed, after uv downloads Python {version}"
