"""`edgekiln tune`: finds faster TVM kernels by timing them, and keeps the findings in the project."""

import secrets
import shutil
from contextlib import closing
from pathlib import Path

from toolchain.cli import Commands
from toolchain.config.devices import DeviceSettings, names_variant
from toolchain.engine.files import display_path, replacing
from toolchain.engine.graph import Node, Result, Step
from toolchain.engine.scheduling.repair import building
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph
from toolchain.targets.tvm.boards import HOST
from toolchain.targets.tvm.builds import TvmBuild, builds_of
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.options import TvmOptions
from toolchain.targets.tvm.requests import Tune
from toolchain.terminal.steps import StepPrinter, console_on

MOST_TRIALS = 1000


def register(commands: Commands) -> None:
    command = commands.add_parser("tune", help="time TVM's kernels with MetaSchedule, and keep the faster ones")
    command.add_argument("models", nargs="*", metavar="MODEL", help="default: all that have the target tvm")
    command.add_argument("--variant", default="*", help="such as tvm-rpi5 or tvm-host-float16 (default: all)")
    command.add_argument("--trials", type=int, default=16, help="schedules to try for each kernel (default: 16)")
    command.set_defaults(run=tune)


def tune(models: list[str], variant: str, trials: int) -> int:
    if not 0 < trials <= MOST_TRIALS:
        raise BuildError(f"--trials is {trials}.", f"Give a number from 1 to {MOST_TRIALS:,}.")
    project_graph = ProjectGraph.load(Path.cwd())
    project = project_graph.project
    printer = StepPrinter(console_on())
    nodes = {}
    for tvm_build in _chosen(project_graph, models, variant):
        server = next((each for each in project.devices.values() if _serves(each, tvm_build)), None)
        if reason := _obstacle(tvm_build, server):
            printer.say(f"{tvm_build.subject.name}, {tvm_build.variant} is not tuned: {reason}")
        else:
            nodes[_add_tuning(tvm_build, server, trials)] = tvm_build
    if not nodes:
        raise BuildError("Nothing can be tuned.")

    with closing(printer), building(project_graph.graph, project.artifacts, printer, project.info.timeout) as build:
        for node, tvm_build in nodes.items():
            if result := build.make(node):
                with replacing(tvm_build.database) as temporary:
                    shutil.copyfile(result["database.json"], temporary)
                printer.say(f"Wrote {display_path(tvm_build.database)}. Commit it: `doit build` compiles with it.")
        all_made = all(build.make(node) for node in nodes)
        return 0 if all_made else 1


def _chosen(project_graph: ProjectGraph, models: list[str], pattern: str) -> list[TvmBuild]:
    """Returns the variants of these models that match the pattern."""
    subjects = {each.model: each.variant.subject for each in project_graph.candidates if each.target == "tvm"}
    if not subjects:
        raise BuildError("No model has the target tvm.", 'Add "tvm" to its `targets` in models.toml.')
    every = []
    for name in dict.fromkeys(models or subjects):
        if name not in subjects:
            raise BuildError(f"No model {name!r} has the target tvm. {suggest(name, subjects)}")
        options = project_graph.project.options[name]["tvm"]
        assert isinstance(options, TvmOptions)
        every += builds_of(subjects[name], options)
    if chosen := [each for each in every if names_variant(pattern.lower(), "tvm", each.variant)]:
        return chosen
    raise BuildError(f"No variant matches {pattern!r}. {suggest(pattern, {each.variant: None for each in every})}")


def _serves(device: DeviceSettings, tvm_build: TvmBuild) -> bool:
    """Says whether a device is a real board with an RPC server that runs this variant."""
    return device.kind == "rpc" and not device.is_emulator and device.matches("tvm", tvm_build.variant)


def _obstacle(tvm_build: TvmBuild, server: DeviceSettings | None) -> str | None:
    """Returns why a variant cannot be tuned, or None if it can."""
    if tvm_build.board.has_gpu:
        return "only kernels for CPUs can be."
    if server is None and tvm_build.board.name != HOST:
        return f'it needs a real board under [devices], with an rpc:// address and runs = "tvm-{tvm_build.board.name}".'
    return None


def _add_tuning(tvm_build: TvmBuild, server: DeviceSettings | None, trials: int) -> Node:
    seed = secrets.randbelow(2**31 - 1) + 1  # each call tries other schedules, and is never answered from the store

    @tvm_build.subject.graph.node(tvm_build.task("tune"), floats=tvm_build.model)
    def tuned(floats: Result) -> Step:
        kernels = tvm_build.kernels(floats)
        request = Tune(
            model=kernels.model,
            database=kernels.database,
            database_name=kernels.database_name,
            board=kernels.board,
            precision=kernels.precision,
            server=server.address if server else None,
            trials=trials,
            seed=seed,
        )
        return request.step(TVM, device=server.lock if server else None, alone=True)

    return tuned
