from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.schema import AnyCase, Count
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Files, Node, Result, Step
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import quantized
from toolchain.sources.kept import KEPT
from toolchain.sources.nodes import TENSORFLOW
from toolchain.targets.base import Target, Variant
from toolchain.targets.edgetpu.files.compiled import describe
from toolchain.targets.groups import CompilerOptions, add_compilation, grouped
from toolchain.validate.nodes import Subject

Inputs = dict[str, Path | Files | None]

WORKERS = "toolchain.targets.edgetpu"
CONVERTER = replace(TENSORFLOW, preload=("tensorflow", "onnx"))  # steps that only run LiteRT need not wait for it
HOW_TO_GET = (
    "It is Google's, for Debian on x86-64: see https://coral.ai/docs/edgetpu/compiler. Google has archived it, "
    "and its downloads may no longer answer, so keep any copy or container image that you have. "
    "Put it on PATH, or name it or its container as `compiler` under [targets.edgetpu]."
)


class EdgeTpuOptions(CompilerOptions):
    io_type: Annotated[Literal["uint8", "int8"], AnyCase] | None = Field(
        None, description="Of the inputs and outputs. `uint8` unless the source is full-integer TFLite."
    )
    segments: Count = Field(1, description="Splits the model for a pipeline of this many devices.")
    search: bool = Field(False, description="After any failure, tries again with ever fewer operators on the chip.")
    search_step: Count = Field(1, description="How many operators each such try gives up.")
    several_parts: bool = Field(False, description="Lets the chip take over again after an operator on the CPU.")
    min_runtime: Annotated[int, Field(ge=10, le=14)] | None = Field(
        None, description="The oldest runtime that must load the file. Below 12, no int8 operator is mapped."
    )
    timeout: Count = Field(180, description="Seconds for each attempt of the compiler.")

    @property
    def tool(self) -> Tool:
        return Tool("edgetpu_compiler", HOW_TO_GET, self.compiler)


def add_variants(orders: Mapping[Subject, EdgeTpuOptions]) -> Iterator[Variant]:
    for group in grouped("edgetpu", orders, own={"io_type"}):
        options = orders[group[0]]
        if len(group) > 1 and options.segments > 1:
            raise BuildError(
                f"models.toml: {group[0].name} is both in `groups` and split into `segments`.",
                "A group shares one Edge TPU, and segments each need their own. Choose one.",
            )
        lowered = {subject: _add_lowering(subject, orders[subject]) for subject in group}
        plain = {subject: _add_plain_file(subject, orders[subject], lowered[subject]) for subject in group}
        for subject, compiled in add_compilation("edgetpu", plain, partial(_compilation, options)).items():
            outputs = _add_host_run(subject, plain[subject])
            yield Variant(subject, "edgetpu", lowered[subject], compiled, outputs, "host", plain[subject])


def _add_lowering(subject: Subject, options: EdgeTpuOptions) -> Node:
    @subject.graph.node(f"lower:edgetpu:{subject.name}", quantized(subject, all_int8=True))
    def lowered(model: Result) -> Step:
        inputs = {"model": model.files, "original": None if subject.model.cut else model.files.get(KEPT)}
        return Step(f"{WORKERS}.conversion.lowering:lower", BASE, inputs, {"ends": options.io_type})

    return lowered


def _add_plain_file(subject: Subject, options: EdgeTpuOptions, lowered: Node) -> Node:
    node, name, ends = subject.graph.node, subject.name, options.io_type or "uint8"

    @node(f"tflite:edgetpu:{name}", lowered, subject.calibration)
    def converted(model: Result, samples: Result | None) -> Step | Result:
        if KEPT in model.files:
            return Result({"model.tflite": model[KEPT], "ends.json": model["ends.json"]})
        inputs = {"model": model.files, "samples": samples["samples.bin"] if samples else None}
        return Step(f"{WORKERS}.conversion.converter:convert", CONVERTER, inputs, {"ends": ends})

    parity = _add_parity(subject, lowered, converted, ends)

    @node(f"predict:edgetpu:{name}", lowered, converted, after=(parity,), folder=f"{name}/edgetpu")
    def checked(model: Result, tflite: Result) -> Step:
        inputs = {"model": tflite["model.tflite"], "ends": tflite["ends.json"], "tail": model.files.get("tail.onnx")}
        return Step(f"{WORKERS}.plain:check", HOST, inputs, {"name": name, "several_parts": options.several_parts})

    return checked


def _add_parity(subject: Subject, lowered: Node, converted: Node, ends: str) -> Node:
    """LiteRT and onnxruntime are in two toolchains, so they take turns. The last two steps run only after a parting."""
    node, name, int8 = subject.graph.node, subject.name, quantized(subject, all_int8=True)
    prepared = subject.calibration or subject.validation.samples

    @node(f"sample:edgetpu:{name}", lowered, converted, prepared)
    def sampled(model: Result, tflite: Result, samples: Result) -> Step | Result:
        if KEPT in model.files:
            return Result({})
        inputs = {"model": tflite["model.tflite"], "ends": tflite["ends.json"], "samples": samples["samples.bin"]}
        return Step(f"{WORKERS}.litert:run_few", TENSORFLOW, inputs)

    def sides(graph: Result, samples: Result, run: Result) -> Inputs:
        return {"int8": graph.files, "samples": samples["samples.bin"], "run": run.files}

    @node(f"compare:edgetpu:{name}", int8, prepared, sampled)
    def compared(graph: Result, samples: Result, run: Result) -> Step | Result:
        return Step(f"{WORKERS}.comparison:compare", BASE, sides(graph, samples, run)) if run.files else Result({})

    @node(f"trace:edgetpu:{name}", compared, lowered, prepared)
    def traced(parting: Result, model: Result, samples: Result) -> Step | Result:
        calibration = samples["samples.bin"] if subject.calibration else None
        inputs: Inputs = {"model": model.files, "samples": samples["samples.bin"], "calibration": calibration}
        step = Step(f"{WORKERS}.conversion.tracing:trace", CONVERTER, inputs, {"ends": ends})
        return step if _parted(parting) else Result({})

    @node(f"locate:edgetpu:{name}", compared, int8, prepared, sampled, traced)
    def located(parting: Result, graph: Result, samples: Result, run: Result, trace: Result) -> Step | Result:
        inputs = sides(graph, samples, run) | {"trace": trace.files}
        return Step(f"{WORKERS}.comparison:locate", BASE, inputs, {"name": name}) if _parted(parting) else Result({})

    return located


def _parted(compared: Result) -> bool:
    return bool(compared.files and compared.json("parted.json"))


def _compilation(options: EdgeTpuOptions) -> Step:
    settings = options.model_dump(exclude={"optional", "compiler", "groups", "io_type"})
    return Step(f"{WORKERS}.compiler:compile_models", HOST, options={"settings": settings}, tool=options.tool)


def _add_host_run(subject: Subject, plain: Node) -> Node:
    @subject.graph.node(f"infer:edgetpu:{subject.name}", plain, subject.validation.samples)
    def outputs(built: Result, samples: Result) -> Step:
        inputs = {"model": built[f"dist/{subject.name}_int8.tflite"], "artifact": built["artifact.json"]}
        return Step(f"{WORKERS}.litert:run_plain", TENSORFLOW, inputs | {"samples": samples["samples.bin"]})

    return outputs


TARGET = Target(
    EdgeTpuOptions,
    add_variants,
    Path(__file__).with_name("runtime.py"),
    obstacle=lambda options: options.tool.obstacle,
    describe=describe,
    takes_tflite=True,
)
