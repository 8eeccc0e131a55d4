"""Where no precision is named, int8 and float16 compete, and the faster that holds is the variant's file.

Only calibration samples and compilers have a say. The loser is compiled only if the winner disappoints.
"""

from collections.abc import Callable
from dataclasses import dataclass

from toolchain.engine.graph import Asking, Node, Result, Step
from toolchain.quantize.choice import Choice, chosen_for
from toolchain.records.artifact import Artifact, is_quantized
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, ModelFiles
from toolchain.records.objections import Objections
from toolchain.sources.environments import BASE
from toolchain.targets.float16.requests import CheckOverflow, Float16Layers
from toolchain.validate.model import ModelGraph


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """Nodes as in a `Variant`."""

    model: Node
    compiled: Node
    made_from: Node | None = None


def add_fastest(subject: ModelGraph, choice: Choice, *, int8: Compiled, float16: Compiled) -> Compiled:
    """`int8` is in the graph, and `float16` aside. Where the latter cannot be compiled, it gives no artifact.json."""
    overflow = _add_overflow_trial(subject, float16)

    def in_float16() -> Asking[Artifact | None]:
        found = yield overflow
        if Objections.load(found.files).reasons:
            return None
        built = yield float16.compiled
        artifact = Artifact.find(built.files)
        return artifact if artifact and _is_sound(artifact) else None

    def fastest() -> Asking[Node]:
        searched = yield choice.front
        if not choice.has_rival(searched):
            return int8.compiled
        if choice.prefers_float(searched):
            return float16.compiled if (yield from in_float16()) else int8.compiled

        # The search has only priced graphs. A compiler may make a slower file than that promised.
        built = yield int8.compiled
        ours = Artifact.load(built.files)
        if _is_sound(ours) and not _is_no_faster(ours.estimated_ms, ours.float16_ms):
            return int8.compiled
        rival = yield from in_float16()
        if rival and (not _is_sound(ours) or _is_no_faster(ours.estimated_ms, rival.estimated_ms)):
            return float16.compiled
        return int8.compiled

    return _add_winner(subject, fastest, int8=int8, float16=float16)


def add_same_precision(subject: ModelGraph, released: Node, *, int8: Compiled, float16: Compiled) -> Compiled:
    """For a larger batch, which is timed in place of the `released` file, and so holds no contest of its own."""

    def same() -> Asking[Node]:
        built = yield released
        return int8.compiled if _is_int8(built) else float16.compiled

    return _add_winner(subject, same, int8=int8, float16=float16)


def _add_winner(
    subject: ModelGraph, plan: Callable[[], Asking[Node]], *, int8: Compiled, float16: Compiled
) -> Compiled:
    compiled = subject.graph.supersede(int8.compiled, plan)

    def add(stage: str, if_int8: Node) -> Node:
        # It is tolerant so that a model which failed to compile can still be explained.
        @subject.graph.node(compiled.task.at(stage), built=compiled, quantized=if_int8, tolerant=True)
        def winner(built: Result | None, quantized: Result) -> Asking[Result]:
            if built is None or _is_int8(built):
                return quantized
            return (yield float16.model)

        return winner

    return Compiled(
        model=add("fastest-model", int8.model),
        compiled=compiled,
        made_from=add("fastest-graph", chosen_for(int8.model) or int8.model),
    )


def _add_overflow_trial(subject: ModelGraph, float16: Compiled) -> Node:
    task = float16.compiled.task.at("try-float16")

    @subject.graph.aside().node(task, model=float16.model, samples=subject.calibration)
    def checked(model: Result, samples: Result | None) -> Step:
        return CheckOverflow(
            model=ModelFiles(model.files).only(MODEL, Contract.FILE),
            layers=Float16Layers("all"),
            calibration=subject.calibration_samples(samples),
            validation=None,
        ).step(BASE)

    return checked


def _is_int8(built: Result) -> bool:
    return is_quantized(Artifact.load(built.files).precision)


def _is_sound(artifact: Artifact) -> bool:
    return not artifact.unrunnable and not artifact.miscompiled


def _is_no_faster(int8_ms: float | None, float16_ms: float | None) -> bool:
    return int8_ms is not None and float16_ms is not None and int8_ms >= float16_ms
