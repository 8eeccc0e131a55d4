"""The steps before and after a compiler that computes in float16.

onnxruntime's CPU and vendors' simulators compute much of that in float32, so their outputs can hide an overflow.
"""

from collections.abc import Callable

from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.records.artifact import Artifact
from toolchain.records.contract import Contract
from toolchain.records.files import ENCODINGS, MODEL, SAMPLES, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.targets.float16.requests import CheckOverflow, Float16Layers, Rescale, Scope
from toolchain.validate.model import ModelGraph


def rescaled(subject: ModelGraph, model: Node, scope: Scope) -> Node:
    """Returns a node like `model`, with large values scaled down where that changes no result. Variants share it."""
    if subject.single:  # a larger batch is only timed
        return model
    task = TaskId("rescale", *model.task.path, scope)
    if known := subject.graph.get(task.at("rescaled")):
        return known

    @subject.graph.node(task, model=model, imported=subject.imported, calibration=subject.calibration)
    def changed(model: Result, imported: Result, calibration: Result | None) -> Step | Result:
        if scope != "operands" and not _has_a_norm(Signature.load(imported.files)):
            return Result({})
        request = Rescale(
            model=ModelFiles(model.files).only(MODEL, ENCODINGS, Contract.FILE),
            scope=scope,
            calibration=calibration[SAMPLES] if calibration else None,
        )
        return request.step(BASE)

    @subject.graph.node(task.at("rescaled"), model=model, changed=changed)
    def merged(model: Result, changed: Result) -> Result:
        return Result({**model.files, **changed.files})

    return merged


def add_overflow_check(
    subject: ModelGraph, model: Node, compiled: Node, layers_of: Callable[[Artifact], Float16Layers | None]
) -> Node:
    """Adds the node for a variant's `objections`. `layers_of` gives None for a file that has no float16."""

    @subject.graph.node(
        compiled.task.at("overflow"),
        model=model,
        compiled=compiled,
        calibration=subject.calibration,
        validation=subject.validation.samples,
    )
    def checked(model: Result, compiled: Result, calibration: Result | None, validation: Result) -> Step | Result:
        layers = layers_of(Artifact.load(compiled.files))
        if layers is None:
            return Result({})
        # A compiler that has left some nodes to the host gives the graph that it kept.
        files = ModelFiles({**model.files, **compiled.files})
        request = CheckOverflow(
            model=files.only(MODEL, ENCODINGS, Contract.FILE),
            layers=layers,
            calibration=calibration[SAMPLES] if calibration else None,
            validation=validation[SAMPLES],
        )
        return request.step(BASE)

    return checked


def _has_a_norm(signature: Signature) -> bool:
    """Says whether a model has a norm. Without one there is nothing to rescale, which spares most networks a step."""
    roots = ("Sqrt", "Pow", "ReduceL2")
    return any(name in roots or name.endswith("Normalization") for name in signature.operators)
