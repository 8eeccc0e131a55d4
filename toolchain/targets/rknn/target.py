import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from toolchain.config.schema import AnyCase, OneOrMany, one_of
from toolchain.engine.cluster import scheduler_address
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.quantize.nodes import Int8Options, quantized
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.rknn.header import describe
from toolchain.validate.nodes import Subject

CHIPS = (
    "rk3588",
    "rk3576",
    "rk3568",
    "rk3566",
    "rk3562",
    "rk2118",
    "rv1126b",
    "rv1106b",
    "rv1106",
    "rv1103b",
    "rv1103",
)
TOOLKITS = {
    version: Environment(
        f"rknn-{version}",
        "rknn-toolkit2 and PyTorch",
        Path(__file__).parent / f"locks/rknn-{version}.txt",
        megabytes=4900,
        preload=("rknn.api", "torch", "pkg_resources"),
    )
    for version in ("2.5.0", "2.3.2")
}


Chip = Annotated[str, AnyCase, one_of("chip", CHIPS), Field(json_schema_extra={"enum": list(CHIPS)})]


class RknnOptions(Int8Options):
    chips: Annotated[tuple[Chip, ...], OneOrMany] = Field(
        ("rk3588",), min_length=1, description=f"Any of {', '.join(f'`{chip}`' for chip in CHIPS)}."
    )
    precision: Annotated[Literal["int8", "float16"], AnyCase] = Field(
        "int8", description="`float16` needs no calibration."
    )
    quantizer: Annotated[Literal["neural-compressor", "normal", "kl", "mmse"], AnyCase] = Field(
        "neural-compressor",
        description="The last three are the toolkit's own, and calibrate again for each chip.",
    )
    toolkit: Literal["2.5.0", "2.3.2"] = Field("2.5.0", description="The board's runtime must be at least as new.")


def add_variants(subject: Subject, options: RknnOptions) -> Iterator[Variant]:
    for chip in dict.fromkeys(options.chips):
        yield _add_variant(subject, options, chip)


def _add_variant(subject: Subject, options: RknnOptions, chip: str) -> Variant:
    node, name, toolkit = subject.graph.node, subject.name, TOOLKITS[options.toolkit]
    mode = "float16" if options.precision == "float16" else options.quantizer
    model = quantized(subject, all_int8=options.all_int8) if mode == "neural-compressor" else subject.floats
    calibration = subject.calibration if mode in ("normal", "kl", "mmse") else None
    sources: tuple[Node | None, ...] = (subject.imported, model, calibration)

    def step(worker: str, given: tuple[Any, ...], inputs: dict[str, Path | None], **more: str) -> Step:
        """Compiling and simulating must build from the very same things."""
        imported, onnx, samples = given
        if reason := obstacle(options):
            raise BuildError(reason)
        if mode != "neural-compressor" and imported.json("signature.json")["quantized"]:
            raise BuildError(
                f"models.toml: {name} is already quantized, so it cannot be built as {mode!r}.",
                f"Remove `precision` and `quantizer`, or reset them under [models.{name}.rknn].",
            )
        inputs |= {
            "model": onnx["model.onnx"],
            "contract": onnx["contract.json"],
            "calibration": subject.calibration_samples(samples) if mode in ("normal", "kl", "mmse") else None,
        }
        return Step(f"toolchain.targets.rknn.{worker}", toolkit, inputs, {"chip": chip, "mode": mode, **more})

    @node(f"compile:rknn:{name}:{chip}", *sources, folder=f"{name}/rknn-{chip}")
    def compiled(*given: Any) -> Step:
        return step("compiler:compile_model", given, {"tail": given[1].files.get("tail.onnx")}, name=name)

    @node(f"infer:rknn:{name}:{chip}", subject.validation.samples, *sources, after=(compiled,))
    def outputs(samples: Result, *given: Any) -> Step:
        return step("simulator:simulate", given, {"samples": samples["samples.bin"]})

    return Variant(subject, f"rknn-{chip}", model, compiled, outputs, "simulator")


def obstacle(options: RknnOptions) -> str | None:
    runs_here = (platform.system(), platform.machine()) == ("Linux", "x86_64") or TOOLKITS[options.toolkit].own_python
    if runs_here or scheduler_address():
        return None
    return "The rknn toolchain is locked for Linux on x86-64. Build there, or in such a container."


RUNTIME = Path(__file__).with_name("runtime.py")
TARGET = Target(
    RknnOptions, one_by_one(add_variants), RUNTIME, tuple(TOOLKITS.values()), obstacle, describe, batches=True
)
