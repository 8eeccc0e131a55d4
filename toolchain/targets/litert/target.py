"""The options and the nodes of the `litert` target."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.config.schema import TargetOptions
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Result, Step
from toolchain.records.files import TAIL
from toolchain.sources.environments import TENSORFLOW
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.litert.requests import Ship
from toolchain.targets.tflite.nodes import add_host_run, add_plain_file
from toolchain.targets.tflite.options import IoType
from toolchain.targets.tflite.requests import PLAIN, Ends
from toolchain.targets.ways_out import by_recovery
from toolchain.validate.model import ModelGraph


class LiteRtOptions(TargetOptions):
    io_type: IoType = None


def add_variants(subject: ModelGraph, options: LiteRtOptions) -> Iterator[Variant]:
    plain = add_plain_file("litert", subject, options.io_type)
    name = subject.name

    @subject.graph.node(
        plain.lowered.task.at("compile"),
        model=plain.lowered,
        tflite=plain.converted,
        after=(plain.checked,),
        folder=f"{name}/litert",
    )
    def shipped(model: Result, tflite: Result) -> Step:
        return Ship(model=tflite[PLAIN], ends=tflite[Ends.FILE], tail=model.files.get(TAIL), name=name).step(HOST)

    yield Variant(
        subject=subject,
        name="litert",
        model=plain.lowered,
        compiled=shipped,
        outputs=add_host_run(subject, plain),
        evidence="host",
        native=True,
        ways_out=tuple(by_recovery(subject.model, has_float=False)),
    )


TARGET = Target(
    options=LiteRtOptions,
    add_variants=one_by_one(add_variants),
    runtime=Path(__file__).with_name("runtime.py"),
    environments=(TENSORFLOW,),
    takes_tflite=True,
)
