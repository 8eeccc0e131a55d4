import platform
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.engine import environments
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact
from toolchain.records.files import SAMPLES
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.float16.nodes import add_overflow_check
from toolchain.targets.float16.requests import Float16Layers
from toolchain.targets.tvm.boards import HOST, this_machine
from toolchain.targets.tvm.builds import TvmBuild, builds_of
from toolchain.targets.tvm.emulation import add_emulation
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.header import describe
from toolchain.targets.tvm.options import TvmOptions
from toolchain.targets.tvm.requests import Compile, ExplainUnrun, RunHere
from toolchain.targets.ways_out import WayOut
from toolchain.validate.model import ModelGraph


def add_variants(subject: ModelGraph, options: TvmOptions) -> list[Variant]:
    return [_add_variant(tvm_build) for tvm_build in builds_of(subject, options)]


def _add_variant(tvm_build: TvmBuild) -> Variant:
    subject = tvm_build.subject
    task = tvm_build.task("infer")
    compiled = _add_compile(tvm_build, tvm_build.task("compile"), folder=f"{subject.name}/{tvm_build.variant}")
    wider = WayOut("float32", {"precision": "float32"}, variant=replace(tvm_build, precision="float32").variant)
    ways = () if "float32" in tvm_build.options.precision else (wider,)
    objections = None
    if tvm_build.precision == "float16":
        objections = add_overflow_check(subject, tvm_build.model, compiled, lambda _: Float16Layers("operands"))
    variant = partial(
        Variant,
        subject=subject,
        name=tvm_build.variant,
        model=tvm_build.model,
        compiled=compiled,
        ways_out=ways,
        objections=objections,
    )
    if tvm_build.board.name == HOST:
        return variant(outputs=_add_run(tvm_build, task, compiled), evidence="host", native=True)
    if not tvm_build.board.has_gpu:
        return variant(outputs=add_emulation(tvm_build, task, compiled, _twin_outputs(tvm_build)), evidence="host")

    @subject.graph.node(task, after=(compiled,))
    def unmeasured() -> Step:
        note = f'Only a board can run a GPU\'s file. Declare one under [devices], with runs = ["{tvm_build.variant}"].'
        return ExplainUnrun(note=note).step(environments.HOST)

    return variant(outputs=unmeasured, evidence=None)


def _twin_outputs(tvm_build: TvmBuild) -> Node:
    """Returns the node that runs the file's twin: the same graph, compiled for this machine.

    The twin's outputs stand in for the file's, since an emulator is too slow for a whole dataset.
    """
    subject = tvm_build.subject
    twin = replace(tvm_build, board=this_machine())
    infer_task = TaskId("twin", "tvm", subject.name, tvm_build.precision, "infer")
    compile_task = TaskId("twin", "tvm", subject.name, tvm_build.precision, "compile")
    if existing := subject.graph.get(infer_task):
        return existing
    return _add_run(twin, infer_task, _add_compile(twin, compile_task))


def _add_compile(tvm_build: TvmBuild, task: TaskId, folder: str | None = None) -> Node:
    @tvm_build.subject.graph.node(task, floats=tvm_build.model, folder=folder)
    def compiled(floats: Result) -> Step:
        if reason := obstacle():
            raise BuildError(reason)
        kernels = tvm_build.kernels(floats)
        request = Compile(
            model=kernels.model,
            database=kernels.database,
            database_name=kernels.database_name,
            board=kernels.board,
            precision=kernels.precision,
            name=tvm_build.subject.name,
        )
        return request.step(TVM)

    return compiled


def _add_run(tvm_build: TvmBuild, task: TaskId, compiled: Node) -> Node:
    subject = tvm_build.subject

    @subject.graph.node(task, built=compiled, **tvm_build.run_needs)
    def outputs(built: Result, floats: Result, samples: Result, digested: Result | None) -> Step:
        library = built[f"dist/{subject.name}.so"]
        how = tvm_build.storing(digested, floats)
        return RunHere(
            model=library,
            artifact=built[Artifact.FILE],
            samples=samples[SAMPLES],
            reading=how.reading,
            read_with=how.read_with,
        ).step(TVM)

    return outputs


def obstacle(_: TvmOptions | None = None) -> str | None:
    """Returns why TVM cannot run on this machine, or None if it can."""
    if platform.system() == "Linux" and (platform.machine() in ("x86_64", "aarch64") or TVM.own_python):
        return None
    return "The tvm toolchain needs Linux on x86-64 or aarch64. Build there, or in such a container."


RUNTIME = Path(__file__).with_name("runtime.py")
COMMANDS = f"{__package__}.commands:register"
TARGET = Target(
    options=TvmOptions,
    add_variants=one_by_one(add_variants),
    runtime=RUNTIME,
    environments=(TVM,),
    obstacle=obstacle,
    describe=describe,
    batches=True,
    commands=COMMANDS,
)
