from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import Field

from toolchain.config.values import AnyCase
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.quantize.choice import quantized
from toolchain.quantize.nodes import Int8Options
from toolchain.records.artifact import Artifact
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, OUTPUTS, REFERENCE, SAMPLES, TAIL, ModelFiles
from toolchain.records.scheme import PORTABLE
from toolchain.sources.environments import BASE
from toolchain.targets.base import FLOAT, Target, Variant, one_by_one
from toolchain.targets.float16.nodes import add_overflow_check
from toolchain.targets.float16.requests import Float16Layers
from toolchain.targets.onnx.requests import Export
from toolchain.targets.ways_out import WayOut, by_recovery
from toolchain.validate.model import ModelGraph
from toolchain.validate.requests import RunOnnx
from toolchain.validate.storing import storing

SCHEME = PORTABLE
IN_FLOAT = WayOut("float32", {"precision": "float32"}, variant="onnx-float32")


Precision = Annotated[Literal["int8", "float16", "float32"], AnyCase]


class OnnxOptions(Int8Options):
    format: Annotated[Literal["qdq", "qoperator"], AnyCase] = Field(
        "qdq",
        description="How int8 is written. `qdq` has QuantizeLinear and DequantizeLinear nodes. `qoperator` has fused "
        "integer operators, some of which only onnxruntime reads.",
    )
    precision: Precision | Annotated[tuple[Precision, ...], Field(min_length=1)] = Field(
        "int8",
        description="`int8`, `float16` or `float32`, or a list of them. The float precisions need no calibration set, "
        "and suit GPUs.",
    )
    weight_bits: Literal[7, 8] = Field(
        8,
        description="The bits of each weight. `8` is stored as uint8. `7` is stored as int8, for onnxruntime's "
        "fastest kernels, and is the default with `quantize.symmetric`.",
    )

    @property
    def calibrates(self) -> bool:
        """Whether it needs calibration samples. float16 does too, to look for overflow."""
        return self.precision not in ("float32", ("float32",))


def add_variants(subject: ModelGraph, options: OnnxOptions) -> Iterator[Variant]:
    precisions = [options.precision] if isinstance(options.precision, str) else options.precision
    first, *others = dict.fromkeys(precisions)
    yield _add_variant(subject, options, first)
    for precision in others:
        yield _add_variant(subject, options, precision, precision)  # its tasks' names end in its precision


def _add_variant(subject: ModelGraph, options: OnnxOptions, precision: str, *suffix: str) -> Variant:
    """Adds the steps of one precision. `suffix` ends the names of its tasks."""
    name = f"onnx-{precision}"
    model = subject.floats
    form = FLOAT if precision == "float32" else precision
    ways: tuple[WayOut, ...] = (IN_FLOAT,) if precision == "float16" else ()
    if precision == "int8":
        scheme = replace(SCHEME, weight_bits=_weight_bits(subject, options))
        model = quantized(subject, scheme, all_int8=options.all_int8)
        form = options.format
        ways = (*by_recovery(subject.model, has_float=True, all_int8=options.all_int8), IN_FLOAT)
    compiled = _add_export(subject, model, form, f"{subject.name}/{name}", *suffix)

    @subject.graph.node(
        compiled.task.at("infer"),
        built=compiled,
        model=model,
        contract=subject.contract,
        samples=subject.validation.samples,
        digested=subject.contract,
    )
    def outputs(built: Result, model: Result, contract: Result, samples: Result, digested: Result | None) -> Step:
        how = storing(subject.scoring.reading, digested, model, built)
        request = RunOnnx(
            reading=how.reading,
            read_with=how.read_with,
            model=built[f"dist/{subject.name}.onnx"],
            contract=contract[Contract.FILE],
            samples=samples[SAMPLES],
            source_layout=True,
            plain=True,
        )
        return request.step(BASE)

    objections = add_overflow_check(subject, model, compiled, _float16_layers) if precision == "float16" else None
    return Variant(
        subject=subject,
        name=name,
        model=model,
        compiled=compiled,
        outputs=outputs,
        evidence="host",
        native=True,
        ways_out=ways,
        objections=objections,
    )


def _weight_bits(subject: ModelGraph, options: OnnxOptions) -> Literal[7, 8]:
    """Returns the width of the weights.

    Eight bits are stored as uint8, which would undo the zero points of 0 that `symmetric` asks for.
    """
    if subject.model.quantize.symmetric and "weight_bits" not in options.model_fields_set:
        return 7
    return options.weight_bits


def _float16_layers(artifact: Artifact) -> Float16Layers:
    kept = cast(list[str], (artifact.compilation or {}).get(Export.FLOAT32_NODES, []))
    return Float16Layers("all", but=tuple(kept))


def add_float(subject: ModelGraph) -> Variant:
    """Adds the model as it was imported, as the baseline for timings. It is never released."""
    compiled = _add_export(subject, subject.floats, FLOAT, None)

    @subject.graph.node(compiled.task.at("infer"), data=subject.validation.files)
    def outputs(data: Result) -> Result:
        return Result({OUTPUTS: data[REFERENCE]})

    return Variant(
        subject=subject,
        name=FLOAT,
        model=subject.floats,
        compiled=compiled,
        outputs=outputs,
        evidence="host",
        native=True,
    )


def _add_export(subject: ModelGraph, model: Node, form: str, folder: str | None, *suffix: str) -> Node:
    samples = subject.calibration if form == "float16" else None

    @subject.graph.node(TaskId("compile", "onnx", subject.name, *suffix), model=model, samples=samples, folder=folder)
    def compiled(model: Result, samples: Result | None) -> Step:
        request = Export(
            model=ModelFiles(model.files).only(MODEL, TAIL, Contract.FILE),
            name=subject.name,
            form=form,
            calibration=samples[SAMPLES] if samples else None,
        )
        return request.step(BASE)

    return compiled


RUNTIME = Path(__file__).with_name("runtime.py")
TARGET = Target(
    options=OnnxOptions,
    add_variants=one_by_one(add_variants),
    runtime=RUNTIME,
    batches=True,
    baseline=add_float,
)
