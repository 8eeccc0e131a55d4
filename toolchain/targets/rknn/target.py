import platform
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from toolchain.config.schema import AnyCase, Names, OneOrMany, one_of
from toolchain.engine.cluster import scheduler_address
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Files, Node, Result, Step
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import Int8Options, quantized
from toolchain.targets.base import Target, Variant, one_by_one
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.header import describe
from toolchain.validate.nodes import Subject

TOOLKITS = {
    version: Environment(
        f"rknn-{version}",
        "rknn-toolkit2 and PyTorch",
        Path(__file__).parent / f"locks/rknn-{version}.txt",
        megabytes=4900,
        preload=("rknn.api", "torch", "pkg_resources"),
    )
    for version in ("2.3.2", "2.5.0")
}
WORKERS = "toolchain.targets.rknn"
# Arguments of rknn.config that would make the file differ from what its manifest says, and what to set instead.
RESERVED = {
    "target_platform": "`chips`",
    "quantized_algorithm": "`quantizer`",
    **dict.fromkeys(("mean_values", "std_values", "quant_img_RGB2BGR"), "the model's `input` table"),
    **dict.fromkeys(("dynamic_input", "inputs_yuv_fmt", "remove_reshape", "remove_weight")),
}

Chip = Annotated[str, AnyCase, one_of("chip", CHIPS), Field(json_schema_extra={"enum": list(CHIPS)})]


def _unreserved(config: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for key in config.keys() & RESERVED.keys():
        if RESERVED[key]:
            raise ValueError(f"`{key}` is set from {RESERVED[key]}")
        raise ValueError(f"`{key}` would change how the file is fed or read, so that nothing here could check it")
    return config


class RknnOptions(Int8Options):
    chips: Annotated[tuple[Chip, ...], OneOrMany] = Field(
        ("rk3588",), min_length=1, description=f"Any of {', '.join(f'`{chip}`' for chip in CHIPS)}."
    )
    precision: Annotated[Literal["int8", "float16"], AnyCase] = Field(
        "int8", description="`float16` needs no calibration. It is the default for the `rk2118`, which has no int8."
    )
    quantizer: Annotated[Literal["neural-compressor", "normal", "kl", "mmse"], AnyCase] = Field(
        "neural-compressor",
        description="The last three are the toolkit's own, and calibrate again for each chip.",
    )
    route: Annotated[Literal["hybrid", "qdq"], AnyCase] | None = Field(
        None, description="The way into the toolkit to try first. `hybrid`, unless the source is already quantized."
    )
    toolkit: Literal["2.3.2", "2.5.0"] = Field("2.3.2", description="Best matched to the runtime on the board.")
    cpu_operators: Names = Field((), description="Operators that the board runs on its CPU, beyond the known ones.")
    config: Annotated[dict[str, JsonValue], AfterValidator(_unreserved)] = Field(
        default_factory=dict, description="A table of further arguments for `rknn.config`."
    )

    def precision_on(self, chip: str) -> str:
        return self.precision if "precision" in self.model_fields_set else CHIPS[chip].precisions[0]


def add_variants(subject: Subject, options: RknnOptions) -> Iterator[Variant]:
    @cache
    def int8_model(all_int8: bool) -> tuple[Node, Node]:
        model = quantized(subject, all_int8=all_int8)

        @subject.graph.node(f"survey:rknn:{subject.name}" + "/all-int8" * all_int8, model, subject.calibration)
        def surveyed(int8: Result, samples: Result | None) -> Step:
            inputs = {"model": _network_files(int8), "calibration": samples["samples.bin"] if samples else None}
            return Step(f"{WORKERS}.survey:survey", BASE, inputs)

        return model, surveyed

    for chip in dict.fromkeys(options.chips):
        if options.precision_on(chip) == "float16" or "int8" not in CHIPS[chip].precisions:
            yield _add_variant(subject, options, chip, "float16", subject.floats, None)
        elif options.quantizer != "neural-compressor":
            yield _add_variant(subject, options, chip, options.quantizer, subject.floats, subject.calibration)
        else:
            all_int8 = options.all_int8 or "float16" not in CHIPS[chip].precisions
            yield _add_variant(subject, options, chip, None, *int8_model(all_int8))


def _add_variant(
    subject: Subject, options: RknnOptions, chip: str, own_route: str | None, model: Node, calibration: Node | None
) -> Variant:
    """`own_route` is for a float `model`, which the toolkit quantizes by itself or not at all."""
    node, name, toolkit = subject.graph.node, subject.name, TOOLKITS[options.toolkit]
    shared = {"chip": chip, "config": options.config}

    @node(f"compile:rknn:{name}:{chip}", subject.imported, model, calibration, folder=f"{name}/rknn-{chip}")
    def compiled(imported: Result, onnx: Result, samples: Result | None) -> Step:
        if reason := obstacle(options):
            raise BuildError(reason)
        if options.precision_on(chip) not in CHIPS[chip].precisions:
            raise BuildError(
                f"models.toml: the {chip} has no {options.precision}.", "Remove `precision`, or that chip."
            )
        came_quantized = imported.json("signature.json")["quantized"]
        if own_route not in (None, "float16"):
            if came_quantized:
                raise BuildError(
                    f"models.toml: {name} is already quantized, so it cannot be built as {own_route!r}.",
                    f"Remove `quantizer`, or reset it under [models.{name}.rknn].",
                )
            subject.calibration_samples(samples)
        first = options.route or ("qdq" if came_quantized else "hybrid")
        settings = {
            "routes": [own_route] if own_route else list(dict.fromkeys([first, "hybrid", "qdq"])),
            "name": name,
            **options.model_dump(include={"cpu_operators", "all_int8"}),
        }
        inputs = {"model": _network_files(onnx, "tail.onnx"), "calibration": samples.files if samples else {}}
        return Step(f"{WORKERS}.compiler:compile_model", toolkit, inputs, shared | settings)

    @node(f"infer:rknn:{name}:{chip}", compiled, calibration, subject.validation.samples)
    def outputs(built: Result, given: Result | None, samples: Result) -> Step:
        inputs: dict[str, Path | Files] = {
            "model": _network_files(built, "approach.json"),
            "fused": built.under("fused/"),
            "calibration": given.files if given else {},
            "samples": samples["samples.bin"],
        }
        return Step(f"{WORKERS}.simulator:simulate", toolkit, inputs, shared)

    no_device = None if CHIPS[chip].has_python else f"rknn-toolkit-lite2 does not run on the {chip}"
    return Variant(subject, f"rknn-{chip}", model, compiled, outputs, "simulator", device_obstacle=no_device)


def _network_files(result: Result, *more: str) -> Files:
    return {name: path for name, path in result.files.items() if name in ("model.onnx", "contract.json", *more)}


def obstacle(options: RknnOptions) -> str | None:
    runs_here = (platform.system(), platform.machine()) == ("Linux", "x86_64") or TOOLKITS[options.toolkit].own_python
    if runs_here or scheduler_address():
        return None
    return "The rknn toolchain is locked for Linux on x86-64. Build there, or in such a container."


RUNTIME = Path(__file__).with_name("runtime.py")
TARGET = Target(
    RknnOptions, one_by_one(add_variants), RUNTIME, tuple(TOOLKITS.values()), obstacle, describe, batches=True
)
