"""The quantization of a model, which all its variants with the same scheme share."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from toolchain.config.schema import TargetOptions
from toolchain.data.usercode import code_files
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.kinds.choice import head_of
from toolchain.quantize.requests import CompleteQat, Learn, Quantize, QuantizeTuned, Quantizing, Recovering
from toolchain.records.codec import Symbol
from toolchain.records.cost import WORK, Pricing
from toolchain.records.dataset import Labels
from toolchain.records.files import SAMPLES, EvalFiles, FileSet, ModelFiles
from toolchain.records.front import Front, Point
from toolchain.records.scheme import PORTABLE, QuantScheme
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.validate.model import ModelGraph

NEURAL_COMPRESSOR = Environment(
    "neural-compressor",
    "Intel Neural Compressor",
    Path(__file__).parent / "locks/neural-compressor.txt",
    megabytes=590,
    download=190,
    preload=("onnx", "onnxruntime"),
)
LEARNING = Environment(
    "learning",
    "PyTorch, for a model that must learn to be int8",
    Path(__file__).parent / "locks/learning.txt",
    megabytes=420,
    download=130,
)
STAGES = ("calibrate", "quantize", "learn", "front", "point")
UNSEARCHED = Front(unit="work", good_loss=None, points=[Point(name="int8", precision="int8", cost=0.0, prefix="")])


class Int8Options(TargetOptions):
    all_int8: bool = Field(False, description="Forbids recovery and tuning to leave any layer in float.")


def quantized(
    subject: ModelGraph, scheme: QuantScheme = PORTABLE, *, all_int8: bool = False, pricing: Pricing = WORK
) -> Node:
    """Like `subject.floats`, with model.onnx in QDQ form: the cheapest quantization that holds, by that pricing."""
    if subject.single:
        return subject.enlarged(quantized(subject.single, scheme, all_int8=all_int8, pricing=pricing))
    front = front_of(subject, scheme, all_int8=all_int8, pricing=pricing)
    task = front.task.at("point")
    if known := subject.graph.root.get(task) or subject.graph.get(task):
        return known

    @subject.graph.node(task, front=front)
    def best(front: Result) -> Result:
        return files_of(front, front_in(front).best(may_be_float=False))

    return best


def front_of(subject: ModelGraph, scheme: QuantScheme, *, all_int8: bool = False, pricing: Pricing = WORK) -> Node:
    """Gives the node that holds a model's front, for `front_in` and `files_of`. The first target to ask adds it."""
    scheme = replace(scheme, has_float=scheme.has_float and not all_int8)
    (name,) = subject.floats.task.path
    graph = subject.graph
    tuning = subject.tuning
    task = TaskId("learn", name + _suffix(scheme), *([] if pricing == WORK else [pricing.name]))
    if known := graph.root.get(task) or graph.get(task):
        return known

    node = partial(graph.node, floats=subject.floats, samples=subject.calibration, labels=subject.calibration_labels)
    first = node(
        task.at("quantize"),
        imported=subject.imported,
        tuning_samples=tuning.samples if tuning else None,
        data=tuning.files if tuning else None,
    )(partial(_plan, subject, scheme))
    return node(task, first=first)(partial(_plan_learning, subject))


def front_in(result: Result) -> Front:
    """Reads the front. A model that no search has seen, such as a source that came quantized, has one point."""
    return Front.find(result.files) or UNSEARCHED


def files_of(front: Result, point: Point) -> Result:
    """Gives a quantized point's files under their plain names, with the front beside them."""
    assert point.prefix is not None
    own = {name.removeprefix(point.prefix): path for name, path in front.files.items() if name.startswith(point.prefix)}
    return Result({**own, **FileSet(front.files).only(Front.FILE)})


def _suffix(scheme: QuantScheme) -> str:
    digest = hashlib.sha256(repr(replace(scheme, has_float=True)).encode()).hexdigest()[:6]
    own = "" if replace(scheme, has_float=True) == PORTABLE else f"/{scheme.precision}-{digest}"
    return own + ("" if scheme.has_float else f"/all-{scheme.precision}")


def _plan(
    subject: ModelGraph, scheme: QuantScheme, imported: Result, floats: Result, **given: Result | None
) -> Step | Result:
    signature, model, settings = Signature.load(imported.files), ModelFiles(floats.files), subject.model.quantize
    if signature.quantized:
        return floats if signature.float_mac_share < 1 else CompleteQat(model=model, scheme=scheme).step(BASE)
    shared = Quantizing(
        model=model,
        samples=subject.calibration_samples(given["samples"]),
        scheme=replace(
            scheme,
            symmetric=scheme.symmetric or settings.symmetric,
            per_channel=scheme.per_channel and settings.per_channel,
            float_ops=(*scheme.float_ops, *settings.float_ops),
        ),
        method=settings.method,
        float_layers=settings.float_layers,
        float_budget=settings.float_budget if scheme.has_float else 0.0,
    )
    if settings.tuning and (samples := given["tuning_samples"]) and (data := given["data"]):
        criterion = settings.tuning.model_dump(exclude={"dataset"})
        return QuantizeTuned.of(
            shared, tuning_samples=samples[SAMPLES], data=EvalFiles(data.files), scoring=subject.scoring, **criterion
        ).step(NEURAL_COMPRESSOR)
    recovering = _recovering(subject, floats, given["samples"], given["labels"])
    return Quantize.of(shared, recovering, recover=settings.recover, host_first=head_of(subject.model) == "auto").step(
        NEURAL_COMPRESSOR
    )


def _plan_learning(
    subject: ModelGraph, first: Result, floats: Result, samples: Result | None, labels: Result | None
) -> Step | Result:
    if not (so_far := first.under(Learn.SO_FAR)):
        return first
    files = ModelFiles({name: path for name, path in first.files.items() if not name.startswith(Learn.SO_FAR)})
    recovering = _recovering(subject, floats, samples, labels)
    return Learn.of(recovering, quantized=files, so_far=ModelFiles(so_far)).step(LEARNING)


def _recovering(subject: ModelGraph, floats: Result, samples: Result | None, labels: Result | None) -> Recovering:
    return Recovering(
        model=ModelFiles(floats.files),
        samples=subject.calibration_samples(samples),
        effort=subject.model.quantize.effort,
        seed=subject.model.quantize.seed,
        reading=subject.scoring.reading.for_recovery(),
        loss=Symbol(subject.kind.loss),
        code=code_files(subject.root, subject.model.decoder, subject.recovery_metric),
        metric=subject.recovery_metric,
        labels=labels[Labels.FILE] if labels else None,
    )
