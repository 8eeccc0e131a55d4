from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from toolchain.config.section import Count
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError
from toolchain.records.codec import Json, Symbol
from toolchain.records.files import TAIL
from toolchain.sources.requests import CompiledFormat
from toolchain.targets.base import Target, Variant
from toolchain.targets.edgetpu.requests import Compile, Precheck
from toolchain.targets.groups import CompilerOptions, add_compilation, grouped
from toolchain.targets.tflite.nodes import PlainFile, add_host_run, add_plain_file
from toolchain.targets.tflite.options import IoType
from toolchain.targets.tflite.requests import PLAIN, Ends
from toolchain.targets.ways_out import by_recovery
from toolchain.validate.model import ModelGraph

HOW_TO_GET = (
    "It is Google's, for Debian on x86-64: see https://coral.ai/docs/edgetpu/compiler. Google has archived it, "
    "and its downloads may no longer answer, so keep any copy or container image that you have. "
    "Put it on PATH, or name it or its container as `compiler` under [targets.edgetpu]."
)


class EdgeTpuOptions(CompilerOptions):
    io_type: IoType = None
    segments: Count = Field(
        1, description="Splits the model into this many segments, to run one after another on as many Edge TPUs."
    )
    search: bool = Field(
        False, description="If true, a failed compilation is tried again with fewer and fewer operators on the chip."
    )
    search_step: Count = Field(1, description="How many more operators each try of `search` leaves to the CPU.")
    several_parts: bool = Field(
        False, description="If true, the chip may take over again after an operator that runs on the CPU."
    )
    min_runtime: Annotated[int, Field(ge=10, le=14)] | None = Field(
        None,
        description="The oldest version of the Edge TPU runtime that must load the file. Below 12, no int8 operator "
        "runs on the chip.",
    )
    timeout: Count = Field(180, description="The seconds that each attempt of the compiler may take.")

    @property
    def tool(self) -> Tool:
        return Tool(program="edgetpu_compiler", cure=HOW_TO_GET, setting=self.compiler)


def add_variants(orders: Mapping[ModelGraph, EdgeTpuOptions]) -> Iterator[Variant]:
    for group in grouped("edgetpu", orders, own={"io_type"}):
        options = orders[group[0]]
        if len(group) > 1 and options.segments > 1:
            raise BuildError(
                f"models.toml: {group[0].name} is both in `groups` and split into `segments`.",
                "A group shares one Edge TPU, and segments each need their own. Choose one.",
            )
        files = {each: add_plain_file("edgetpu", each, orders[each].io_type, for_old_readers=True) for each in group}
        plain = {subject: _add_forecast(subject, orders[subject], files[subject]) for subject in group}
        for subject, compiled in add_compilation("edgetpu", plain, partial(_compilation, options)).items():
            outputs = add_host_run(subject, files[subject])
            yield Variant(
                subject=subject,
                name="edgetpu",
                model=files[subject].lowered,
                compiled=compiled,
                outputs=outputs,
                evidence="host",
                uncompiled=plain[subject],
                ways_out=() if options.groups else tuple(by_recovery(subject.model, has_float=False)),
            )


def _add_forecast(subject: ModelGraph, options: EdgeTpuOptions, plain: PlainFile) -> Node:
    task = plain.lowered.task.at("predict")
    name = subject.name

    @subject.graph.node(
        task,
        model=plain.lowered,
        tflite=plain.converted,
        after=(plain.checked,),
        folder=f"{name}/edgetpu",
    )
    def checked(model: Result, tflite: Result) -> Step:
        request = Precheck(
            model=tflite[PLAIN],
            ends=tflite[Ends.FILE],
            tail=model.files.get(TAIL),
            name=name,
            several_parts=options.several_parts,
        )
        return request.step(HOST)

    return checked


def _compilation(options: EdgeTpuOptions) -> Step:
    settings = options.model_dump(exclude={"optional", "compiler", "groups", "io_type"})
    return Compile(**settings).step(HOST, tool=options.tool)


def _describe(path: Path) -> Json | None:
    """Describes a compiled file. The reader is imported only now, since TFLite's schema imports numpy."""
    facts: Json | None = Symbol(f"{__package__}.workers.compiled:describe").load()(path)
    return facts


TARGET = Target(
    options=EdgeTpuOptions,
    add_variants=add_variants,
    runtime=Path(__file__).with_name("runtime.py"),
    obstacle=lambda options: options.tool.obstacle,
    describe=_describe,
    takes_tflite=True,
    compiled_format=CompiledFormat(accelerator="the Edge TPU", start="....TFL3", content="edgetpu-custom-op"),
)
