from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.schema import AnyCase
from toolchain.engine.graph import Result, Step
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import Int8Options, quantized
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.validate.nodes import Subject, run_onnx

VARIANT, FLOAT = "onnx-int8", "float"


class OnnxOptions(Int8Options):
    format: Annotated[Literal["qdq", "qoperator"], AnyCase] = Field(
        "qdq", description="`qoperator` has fused integer operators, some of which only onnxruntime reads."
    )


def add_variants(subject: Subject, options: OnnxOptions) -> Iterator[Variant]:
    node, name = subject.graph.node, subject.name

    model = quantized(subject, all_int8=options.all_int8)

    @node(f"compile:onnx:{name}", model, folder=f"{name}/{VARIANT}")
    def compiled(int8: Result) -> Step:
        return _export(int8, name, options.format)

    @node(f"infer:onnx:{name}", compiled, subject.contract, subject.validation.samples)
    def outputs(artifact: Result, contract: Result, samples: Result) -> Step:
        return run_onnx(artifact[f"dist/{name}.onnx"], contract, samples, source_layout=True)

    yield Variant(subject, VARIANT, model, compiled, outputs, "host", native=True)


def add_float(subject: Subject) -> Variant:
    """The model as it was imported. It is never released: timings are set beside it."""
    node, name = subject.graph.node, subject.name

    @node(f"compile:onnx:{name}", subject.floats)
    def compiled(floats: Result) -> Step:
        return _export(floats, name, FLOAT)

    @node(f"infer:onnx:{name}", subject.validation.exam)
    def outputs(exam: Result) -> Result:
        return Result({"outputs.bin": exam["reference.bin"]})

    return Variant(subject, FLOAT, subject.floats, compiled, outputs, "host", native=True)


def _export(model: Result, name: str, form: str) -> Step:
    inputs = {"model": model["model.onnx"], "contract": model["contract.json"], "tail": model.files.get("tail.onnx")}
    return Step("toolchain.targets.onnx.worker:export", BASE, inputs, {"name": name, "form": form})


TARGET = Target(OnnxOptions, one_by_one(add_variants), Path(__file__).with_name("runtime.py"), batches=True)
