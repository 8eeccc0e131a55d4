"""The quantization of a model, which all its variants with the same scheme share."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from toolchain.config.schema import TargetOptions
from toolchain.data.usercode import code_files
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.choice import head_of
from toolchain.quantize.requests import (
    SO_FAR,
    Calibrate,
    CompleteQat,
    FinishFront,
    Learn,
    Quantize,
    QuantizeTuned,
    SearchOptions,
)
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.cost import WORK, Pricing
from toolchain.records.dataset import Labels
from toolchain.records.files import ENCODINGS, MODEL, SAMPLES, EvalFiles, FileSet, ModelFiles
from toolchain.records.front import Front, Point
from toolchain.records.scheme import PORTABLE, QuantScheme
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.validate.model import ModelGraph

NEURAL_COMPRESSOR = Environment(
    name="neural-compressor",
    purpose="Intel Neural Compressor",
    lock=Path(__file__).parent / "locks/neural-compressor.txt",
    megabytes=590,
    download=190,
    preload=("onnx", "onnxruntime"),
)
LEARNING = Environment(
    name="learning",
    purpose="PyTorch, for a model that must learn to be int8",
    lock=Path(__file__).parent / "locks/learning.txt",
    megabytes=420,
    download=130,
)
# For a model that no search has seen, such as a source that came quantized.
UNSEARCHED = Front(unit="work", good_loss=None, points=[Point(name="int8", precision="int8", cost=0.0, prefix="")])


class Int8Options(TargetOptions):
    """The options of every target that quantizes."""

    all_int8: bool = Field(False, description="If true, recovery and tuning may not leave any layer in float.")


def front_of(
    subject: ModelGraph,
    scheme: QuantScheme,
    *,
    all_int8: bool = False,
    pricing: Pricing = WORK,
    may_be_float: bool = False,
) -> Node:
    """Gives the node that holds a model's front, with the files of every point. The first target to ask adds it."""
    scheme = replace(scheme, has_float=scheme.has_float and not all_int8)
    task = _task("front", subject, scheme, pricing)
    if known := _known(subject, task):
        return known

    tuning = subject.tuning
    first = subject.graph.node(
        task.at("quantize"),
        floats=subject.floats,
        samples=subject.calibration,
        imported=subject.imported,
        labels=subject.calibration_labels,
        calibrated=_calibration(subject, scheme),
        tuning_samples=tuning.samples if tuning else None,
        data=tuning.files if tuning else None,
    )(partial(_plan_quantizing, subject, scheme, pricing, may_be_float=may_be_float))
    learned = subject.graph.node(
        task.at("learn"),
        also_in="quantize",
        floats=subject.floats,
        samples=subject.calibration,
        first=first,
    )(partial(_plan_learning, subject))
    return subject.graph.node(
        task,
        also_in="quantize",
        floats=subject.floats,
        samples=subject.calibration,
        first=first,
        learned=learned,
        labels=subject.calibration_labels,
    )(partial(_plan_finishing, subject, pricing))


def files_of(front: Result, point: Point) -> Result:
    """Gives a quantized point's files under their plain names, with the front beside them."""
    assert point.prefix is not None
    own = {name.removeprefix(point.prefix): path for name, path in front.files.items() if name.startswith(point.prefix)}
    return Result({**own, **FileSet(front.files).only(Front.FILE)})


def _known(subject: ModelGraph, task: TaskId) -> Node | None:
    return subject.graph.root.get(task) or subject.graph.get(task)


def _task(stage: str, subject: ModelGraph, scheme: QuantScheme, pricing: Pricing) -> TaskId:
    """Names a step so that it tells schemes and pricings apart. The usual ones add nothing to the model's name."""
    (name,) = subject.floats.task.path
    with_float = replace(scheme, has_float=True)
    without_float = "" if scheme.has_float else f"/all-{scheme.precision}"
    if pricing != WORK:
        return TaskId(stage, name, f"{pricing.name}-{_short_hash(with_float, pricing)}{without_float}")
    own = "" if with_float == PORTABLE else f"/{scheme.precision}-{_short_hash(with_float)}"
    return TaskId(stage, name + own + without_float)


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:4]


def _calibration(subject: ModelGraph, scheme: QuantScheme) -> Node | None:
    """Gives the node that measures the float model for a search. There is none where no search will run."""
    settings = subject.model.quantize
    if settings.tuning or not settings.recover:
        return None
    relevant = replace(PORTABLE, activation_bits=scheme.activation_bits, longest_stride=scheme.longest_stride)
    task = _task("calibrate", subject, relevant, WORK)
    if known := _known(subject, task):
        return known

    # Targets that need no ONNX form of a TFLite source share this node, so it must not insist on one.
    floats = subject.loaded if subject.floats.task.path == subject.loaded.task.path else subject.floats

    @subject.graph.node(task, imported=subject.imported, floats=floats, samples=subject.calibration)
    def calibrated(imported: Result, floats: Result, samples: Result | None) -> Step | Result:
        signature = Signature.load(imported.files)
        if signature.quantized or signature.only_spectrogram:
            return Result({})
        request = Calibrate(
            model=ModelFiles(floats.files).only(MODEL, Contract.FILE),
            samples=subject.calibration_samples(samples),
            seed=settings.seed,
            method=settings.method,
            steps=scheme.steps,
            longest_stride=scheme.longest_stride,
        )
        return request.step(NEURAL_COMPRESSOR)

    return calibrated


def _plan_quantizing(
    subject: ModelGraph,
    scheme: QuantScheme,
    pricing: Pricing,
    *,
    may_be_float: bool,
    imported: Result,
    floats: Result,
    samples: Result | None,
    labels: Result | None,
    calibrated: Result | None,
    tuning_samples: Result | None,
    data: Result | None,
) -> Step | Result:
    signature = Signature.load(imported.files)
    model = ModelFiles(floats.files)
    settings = subject.model.quantize
    if signature.only_spectrogram:
        raise _nothing_to_quantize(subject.name, signature.only_spectrogram)
    if signature.quantized and signature.float_mac_share < 1:
        return floats
    if signature.quantized:
        return CompleteQat(model=model, scheme=scheme).step(BASE)

    own_scheme = replace(
        scheme,
        symmetric=scheme.symmetric or settings.symmetric,
        per_channel=scheme.per_channel and settings.per_channel,
        float_ops=(*scheme.float_ops, *settings.float_ops),
    )
    float_budget = settings.float_budget if scheme.has_float else 0.0
    if settings.tuning and tuning_samples and data:
        tuned = QuantizeTuned(
            model=model,
            samples=subject.calibration_samples(samples),
            scheme=own_scheme,
            method=settings.method,
            float_layers=settings.float_layers,
            float_budget=float_budget,
            tuning_samples=tuning_samples[SAMPLES],
            data=EvalFiles(data.files),
            scoring=subject.scoring,
            relative=settings.tuning.relative,
            absolute=settings.tuning.absolute,
            max_trials=settings.tuning.max_trials,
        )
        return tuned.step(NEURAL_COMPRESSOR)
    request = Quantize(
        model=model,
        samples=subject.calibration_samples(samples),
        scheme=own_scheme,
        method=settings.method,
        float_layers=settings.float_layers,
        float_budget=float_budget,
        search=_search_options(subject, pricing),
        code=_own_code(subject),
        labels=labels[Labels.FILE] if labels else None,
        calibrated=calibrated.files if calibrated else {},
        rewrites=settings.rewrites,
        yields_to_float=may_be_float and _may_have_attention(signature) and not _may_need_int8(subject),
    )
    return request.step(NEURAL_COMPRESSOR)


def _may_have_attention(signature: Signature) -> bool:
    """Tells whether int8 may well save nothing. Other models keep their search when `precision` is set later."""
    return {"MatMul", "Softmax"} <= signature.operators.keys()


def _may_need_int8(subject: ModelGraph) -> bool:
    """Tells whether some variant may take a quantized point, however little time that saves."""
    return bool(subject.model.quantize.point or subject.model.gate.max_ms)


def _nothing_to_quantize(name: str, operators: Sequence[str]) -> BuildError:
    return BuildError(
        f"{name} is only a spectrogram ({abbreviate(operators, 8)}), so it has nothing for an accelerator. Neither "
        "int8 nor float16 holds the powers of both quiet and loud sound.",
        f'Run it on the host, in float32. Under [models.{name}], set targets = ["onnx"] and '
        'onnx.precision = "float32".',
    )


def _plan_learning(subject: ModelGraph, *, first: Result, floats: Result, samples: Result | None) -> Step | Result:
    so_far = first.under(SO_FAR)
    if not so_far:
        return Result({})
    request = Learn(
        model=ModelFiles({ENCODINGS: so_far[ENCODINGS], Contract.FILE: floats[Contract.FILE]}),
        samples=subject.calibration_samples(samples),
        seed=subject.model.quantize.seed,
    )
    return request.step(LEARNING)


def _plan_finishing(
    subject: ModelGraph,
    pricing: Pricing,
    *,
    first: Result,
    learned: Result,
    floats: Result,
    samples: Result | None,
    labels: Result | None,
) -> Step | Result:
    if not learned.files:
        return first
    request = FinishFront(
        model=ModelFiles(floats.files),
        samples=subject.calibration_samples(samples),
        search=_search_options(subject, pricing),
        code=_own_code(subject),
        labels=labels[Labels.FILE] if labels else None,
        earlier={name: path for name, path in first.files.items() if not name.startswith(SO_FAR)},
        so_far=ModelFiles(first.under(SO_FAR)),
        learned=learned.files,
    )
    return request.step(NEURAL_COMPRESSOR)


def _search_options(subject: ModelGraph, pricing: Pricing) -> SearchOptions:
    return SearchOptions(
        effort=subject.model.quantize.effort,
        seed=subject.model.quantize.seed,
        reading=subject.scoring.reading.for_recovery(),
        loss=subject.loss,
        metric=subject.recovery_metric,
        pricing=pricing,
        host_first=head_of(subject.model) == "auto",
    )


def _own_code(subject: ModelGraph) -> Files:
    """Gives the files of the user's decoder and metric, which the search's loss calls."""
    return code_files(subject.root, subject.model.decoder, subject.recovery_metric)
