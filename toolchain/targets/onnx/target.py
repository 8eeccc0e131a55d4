from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from toolchain.config.schema import AnyCase, TargetOptions
from toolchain.engine.graph import Result, Step
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import quantized
from toolchain.targets.base import Target, Variant
from toolchain.validate.nodes import Subject, run_onnx

VARIANT = "onnx-int8"


class OnnxOptions(TargetOptions):
    format: Annotated[Literal["qdq", "qoperator"], AnyCase] = Field(
        "qdq", description="`qoperator` has fused integer operators, some of which only onnxruntime reads."
    )


def add_variants(subject: Subject, options: OnnxOptions) -> Iterator[Variant]:
    node, name = subject.graph.node, subject.name

    @node(
        f"compile:onnx:{name}",
        quantized(subject),
        subject.contract,
        subject.imported,
        folder=f"{name}/{VARIANT}",
    )
    def compiled(int8: Result, contract: Result, imported: Result) -> Step:
        inputs = {
            "model": int8["model.onnx"],
            "contract": contract["contract.json"],
            "tail": imported.files.get("tail.onnx"),
        }
        return Step("toolchain.targets.onnx.worker:export", BASE, inputs, {"name": name, "form": options.format})

    @node(f"infer:onnx:{name}", compiled, subject.contract, subject.validation.samples)
    def outputs(artifact: Result, contract: Result, samples: Result) -> Step:
        return run_onnx(artifact[f"dist/{name}.onnx"], contract, samples, source_layout=True)

    yield Variant(VARIANT, compiled, outputs, "host")


TARGET = Target(OnnxOptions, add_variants)
