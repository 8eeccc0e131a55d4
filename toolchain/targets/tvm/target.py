import platform
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from toolchain.engine import environments
from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.tvm.boards import HOST, Board, this_machine
from toolchain.targets.tvm.emulation.nodes import add_emulation
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.header import describe
from toolchain.targets.tvm.options import TvmOptions
from toolchain.validate.nodes import Subject


def add_variants(subject: Subject, options: TvmOptions) -> Iterator[Variant]:
    for precision in dict.fromkeys(options.precision):
        for board in map(options.board, dict.fromkeys(options.boards)):
            yield _add_variant(subject, options, board, precision)


def _add_variant(subject: Subject, options: TvmOptions, board: Board, precision: str) -> Variant:
    name, task = f"tvm-{board.name}-{precision}", f"tvm:{subject.name}:{board.name}:{precision}"
    compiled = _add_compile(subject, f"compile:{task}", board, precision, folder=f"{subject.name}/{name}")
    if board.name == HOST:
        outputs = _add_run(subject, f"infer:{task}", compiled)
        return Variant(subject, name, subject.floats, compiled, outputs, "host", native=True)
    if board.has_gpu:

        @subject.graph.node(f"infer:{task}", after=(compiled,))
        def unmeasured() -> Step:
            return Step("toolchain.targets.tvm.evidence:unmeasured", environments.HOST, options={"variant": name})

        return Variant(subject, name, subject.floats, compiled, unmeasured, None)

    # An emulator is too slow for a whole dataset. The same graph, compiled for this machine, answers for the file.
    twin = f"twin:tvm:{subject.name}:{precision}"
    twin_outputs = subject.graph.nodes.get(f"{twin}:infer") or _add_run(
        subject, f"{twin}:infer", _add_compile(subject, f"{twin}:compile", this_machine(), precision)
    )
    outputs = add_emulation(subject, f"infer:{task}", board, compiled, twin_outputs, options.emulated_samples)
    return Variant(subject, name, subject.floats, compiled, outputs, "host")


def _add_compile(subject: Subject, task: str, board: Board, precision: str, folder: str | None = None) -> Node:
    @subject.graph.node(task, subject.floats, folder=folder)
    def compiled(floats: Result) -> Step:
        if reason := obstacle():
            raise BuildError(reason)
        inputs = {
            "model": floats["model.onnx"],
            "contract": floats["contract.json"],
            "tail": floats.files.get("tail.onnx"),
        }
        settings = {"name": subject.name, "board": asdict(board), "precision": precision}
        return Step("toolchain.targets.tvm.compiler:compile_model", TVM, inputs, settings)

    return compiled


def _add_run(subject: Subject, task: str, compiled: Node) -> Node:
    @subject.graph.node(task, compiled, subject.validation.samples)
    def outputs(built: Result, samples: Result) -> Step:
        inputs = {
            "library": built[f"dist/{subject.name}.so"],
            "artifact": built["artifact.json"],
            "samples": samples["samples.bin"],
        }
        return Step("toolchain.targets.tvm.infer:run_here", TVM, inputs)

    return outputs


def obstacle(_: TvmOptions | None = None) -> str | None:
    if platform.system() == "Linux" and (platform.machine() in ("x86_64", "aarch64") or TVM.own_python):
        return None
    return "The tvm toolchain needs Linux on x86-64 or aarch64. Build there, or in such a container."


TARGET = Target(
    TvmOptions,
    one_by_one(add_variants),
    Path(__file__).with_name("runtime.py"),
    (TVM,),
    obstacle,
    describe,
    batches=True,
)
