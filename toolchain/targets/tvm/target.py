import platform
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.engine import environments
from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.tvm.boards import HOST, this_machine
from toolchain.targets.tvm.emulation.nodes import add_emulation
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.header import describe
from toolchain.targets.tvm.options import TvmOptions
from toolchain.targets.tvm.order import Order, orders
from toolchain.validate.nodes import Subject


def add_variants(subject: Subject, options: TvmOptions) -> list[Variant]:
    return [_add_variant(order) for order in orders(subject, options)]


def _add_variant(order: Order) -> Variant:
    subject, task = order.subject, f"infer:{order.task}"
    compiled = _add_compile(order, f"compile:{order.task}", folder=f"{subject.name}/{order.variant}")
    variant = partial(Variant, subject, order.variant, subject.floats, compiled)
    if order.board.name == HOST:
        return variant(_add_run(subject, task, compiled), "host", native=True)
    if not order.board.has_gpu:
        return variant(add_emulation(order, task, compiled, _twin_outputs(order)), "host")

    @subject.graph.node(task, after=(compiled,))
    def unmeasured() -> Step:
        return Step("toolchain.targets.tvm.evidence:unmeasured", environments.HOST, {}, {"variant": order.variant})

    return variant(unmeasured, None)


def _twin_outputs(order: Order) -> Node:
    """An emulator is too slow for a whole dataset. The same graph, compiled for this machine, answers for the file."""
    subject, twin = order.subject, replace(order, board=this_machine())
    task = f"twin:tvm:{subject.name}:{order.precision}"
    return subject.graph.nodes.get(f"{task}:infer") or _add_run(
        subject, f"{task}:infer", _add_compile(twin, f"{task}:compile")
    )


def _add_compile(order: Order, task: str, folder: str | None = None) -> Node:
    @order.subject.graph.node(task, order.subject.floats, folder=folder)
    def compiled(floats: Result) -> Step:
        if reason := obstacle():
            raise BuildError(reason)
        tail = {"tail": floats.files.get("tail.onnx")}
        return order.step("compiler:compile_model", floats, tail, name=order.subject.name)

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
