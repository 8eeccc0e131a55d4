"""The nodes from a model to its RKNN file, and to that file's outputs in the simulator."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.kinds.choice import head_of
from toolchain.quantize.choice import choice_for, quantized
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.files import ENCODINGS, MODEL, SAMPLES, TAIL, ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.targets.c.nodes import add_tail_check
from toolchain.targets.fastest import Compiled, PrecisionChoice
from toolchain.targets.float16.nodes import add_overflow_check, rescaled
from toolchain.targets.float16.requests import Float16Layers
from toolchain.targets.rknn.builds import RknnBuild, builds_of
from toolchain.targets.rknn.chips import CHIPS, platform_of
from toolchain.targets.rknn.options import OUR_QUANTIZER, RknnOptions, obstacle
from toolchain.targets.rknn.requests import Approach, Compile, CompileAlternative, Fuse, Measure, Route, Simulate
from toolchain.targets.rknn.toolkits import TOOLKITS
from toolchain.validate.model import ModelGraph
from toolchain.validate.storing import storing


class Prepared(Frozen):
    """What the toolkit is given."""

    model: Node
    calibration: Node | None


def add_variants(subject: ModelGraph, options: RknnOptions) -> Iterator[Variant]:
    """Adds a variant for each chip and precision."""
    for build in builds_of(subject, options):
        prepared = _add_preparation(build)
        made = _add_file(build, prepared)
        yield Variant(
            subject=subject,
            name=build.variant,
            model=made.model,
            made_from=made.made_from,
            compiled=made.compiled,
            outputs=_add_simulation(build, made.compiled, prepared.calibration),
            evidence="simulator",
            device_obstacle=_device_obstacle(build.chip),
            ways_out=tuple(build.ways_out()),
            objections=_add_objections(build, made),
            float16_obstacle=made.float16_obstacle,
            pinned=build.pinned,
        )


def _add_objections(build: RknnBuild, made: Compiled) -> Node:
    overflow = add_overflow_check(build.subject, made.model, made.compiled, _float16_layers)
    if CHIPS[build.chip].has_python:
        return overflow
    return add_tail_check(build.subject, chip=build.chip, model=made.model, compiled=made.compiled, earlier=overflow)


def _add_preparation(build: RknnBuild) -> Prepared:
    subject = build.subject
    if build.own_route == "float16":
        return Prepared(rescaled(subject, subject.floats, "all"), None)
    if build.own_route:
        return Prepared(rescaled(subject, subject.floats, "unquantized"), subject.calibration)

    int8 = quantized(
        subject,
        build.scheme,
        pricing=build.speed.pricing,
        variant=build.variant,
        may_be_float=build.may_be_float,
        ms_per_cost=build.speed.factor,
    )
    model = rescaled(subject, int8, "unquantized")

    @subject.graph.node(build.task("survey"), int8=model, samples=subject.calibration)
    def measured(int8: Result, samples: Result | None) -> Step:
        files = ModelFiles(int8.files).only(MODEL, ENCODINGS, Contract.FILE)
        return Measure(model=files, calibration=samples[SAMPLES] if samples else None).step(BASE)

    return Prepared(model, measured)


def _add_file(build: RknnBuild, prepared: Prepared) -> Compiled:
    """Adds the compilation. Where no precision is named, float16 is compiled too if it may be the faster."""
    subject = build.subject
    own = Compiled(model=prepared.model, compiled=_add_compile(build, prepared))
    choice = choice_for(prepared.model)
    if choice is None or not choice.is_open or obstacle(build.options):
        return own

    alternative = _aside(replace(build, precision="float16"), subject)
    floats = _add_preparation(alternative)
    float16 = Compiled(model=floats.model, compiled=_add_compile(alternative, floats, request=CompileAlternative))
    choosing = PrecisionChoice(subject, choice, int8=own, float16=float16)
    if subject.single is None:
        return choosing.add_fastest()
    single = _aside(build, subject.single)
    released = _add_file(single, _add_preparation(single)).compiled
    return choosing.add_same_precision(released)


def _aside(build: RknnBuild, subject: ModelGraph) -> RknnBuild:
    return replace(build, subject=replace(subject, graph=subject.graph.aside()))


def _add_compile(build: RknnBuild, prepared: Prepared, request: type[Compile] = Compile) -> Node:
    subject = build.subject
    options = build.options
    name = subject.name
    toolkit = TOOLKITS[options.toolkit]
    choice = choice_for(prepared.model)
    node = partial(subject.graph.node, imported=subject.imported, onnx=prepared.model, samples=prepared.calibration)

    def fusing(imported: Result, onnx: Result, samples: Result | None, searched: Result | None) -> Step | Result:
        if obstacle(options) or _routes(build, imported)[0] != "hybrid":
            return Result({})
        if choice and searched and choice.prefers_float(searched):  # so this file will hardly be needed
            return Result({})
        return Fuse(
            model=_model_files(onnx),
            calibration=_files_of(samples),
            chip=platform_of(build.chip),
            config=options.config_for(build.precision),
        ).step(toolkit)

    fused = node(build.task("fuse"), searched=choice.front)(fusing) if choice else None

    @node(build.task("compile"), fused=fused, floats=subject.floats, folder=f"{name}/{build.variant}")
    def compiled(imported: Result, onnx: Result, samples: Result | None, fused: Result | None, floats: Result) -> Step:
        if reason := obstacle(options):
            raise BuildError(reason)
        if build.precision not in CHIPS[build.chip].precisions:
            raise BuildError(
                f"models.toml: the {build.chip} has no {build.precision}.", "Remove `precision`, or that chip."
            )
        toolkit_quantizes = build.own_route not in (None, "float16")
        if toolkit_quantizes:
            if Signature.load(imported.files).quantized:
                raise _already_quantized(build)
            subject.calibration_samples(samples)
        return request(
            model=_model_files(onnx, TAIL),
            calibration=_files_of(samples),
            chip=build.chip,
            config=options.config_for(build.precision),
            name=name,
            routes=_routes(build, imported),
            fused=_files_of(fused),
            cpu_operators=options.cpu_operators,
            all_int8=options.all_int8 and build.precision == "int8",
            head_on_host=toolkit_quantizes and head_of(subject.model) == "auto",
            speed=build.speed,
            floats=None if build.own_route else floats[MODEL],
        ).step(toolkit)

    return compiled


def _already_quantized(build: RknnBuild) -> BuildError:
    """Returns the error that names the key which asks the toolkit to quantize the model."""
    name = build.subject.name
    if build.options.quantizer == OUR_QUANTIZER:
        key = "precision"
        wanted = build.precision
    else:
        key = "quantizer"
        wanted = str(build.own_route)
    cure = f"Remove `{key}`, or reset it under [models.{name}.rknn]."
    if build.pinned and key == "precision":
        cure = f"Remove it from [models.{name}.quantize.point]."
    return BuildError(f"models.toml: {name} is already quantized, so it cannot be built as {wanted!r}.", cure)


def _add_simulation(build: RknnBuild, compiled: Node, calibration: Node | None) -> Node:
    subject = build.subject

    @subject.graph.node(
        build.task("infer"),
        built=compiled,
        given=calibration,
        samples=subject.validation.samples,
        digested=subject.contract,
    )
    def outputs(built: Result, given: Result | None, samples: Result, digested: Result | None) -> Step:
        if Approach.load(built.files).route == "float16":  # which may have won over int8
            given = None
        fused = built.under("fused/")
        how = storing(subject.scoring.reading, digested, built)
        return Simulate(
            model=_model_files(built, Approach.FILE),
            calibration=_files_of(given),
            chip=platform_of(build.chip) if fused else build.chip,
            config=build.options.config_for(build.precision),
            fused=fused,
            samples=samples[SAMPLES],
            reading=how.reading,
            read_with=how.read_with,
            whole=how.whole,
        ).step(TOOLKITS[build.options.toolkit])

    return outputs


def _model_files(model: Result, *more: str) -> ModelFiles:
    return ModelFiles(model.files).only(MODEL, ENCODINGS, Contract.FILE, *more)


def _files_of(result: Result | None) -> Files:
    return result.files if result else {}


def _routes(build: RknnBuild, imported: Result) -> list[Route]:
    """Returns the ways into the toolkit, in the order in which to try them."""
    if build.own_route:
        return [build.own_route]
    first = build.options.route or ("qdq" if Signature.load(imported.files).quantized else "hybrid")
    return list(dict.fromkeys([first, "hybrid", "qdq"]))


def _float16_layers(artifact: Artifact) -> Float16Layers | None:
    if artifact.precision == "float16":
        return Float16Layers("all")
    if not artifact.float_layers:
        return None
    unbuildable = cast(list[str], (artifact.compilation or {}).get("float_nodes", []))
    return Float16Layers("unquantized", also=tuple(unbuildable))


def _device_obstacle(chip: str) -> str | None:
    if CHIPS[chip].has_python:
        return None
    if CHIPS[chip].library is None:
        return f"the {chip} runs only firmware that is built with its own SDK"
    return f"rknn-toolkit-lite2 does not run on the {chip}, so use rknn://"
