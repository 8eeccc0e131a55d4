"""Where no precision is named, int8 and float16 compete, and the faster that holds is the variant's file.

Only calibration samples and compilers have a say. The loser is compiled only if the winner disappoints.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
    float16_obstacle: Node | None = None


class Contest:
    """`int8` is in the graph, and `float16` aside. Where the latter cannot be compiled, it gives only objections."""

    def __init__(self, subject: ModelGraph, choice: Choice, *, int8: Compiled, float16: Compiled) -> None:
        self._subject = subject
        self._choice = choice
        self._int8 = int8
        self._float16 = float16
        self._overflow = _add_overflow_trial(subject, float16)

    def add_fastest(self) -> Compiled:
        winner = self._add_winner(self._fastest)
        return replace(winner, float16_obstacle=self._add_obstacle(winner.compiled))

    def add_same_precision(self, released: Node) -> Compiled:
        """For a larger batch, which is timed in place of the `released` file, and so has no say of its own."""

        def same() -> Asking[Node]:
            built = yield released
            return self._int8.compiled if _is_int8(built) else self._float16.compiled

        return self._add_winner(same)

    def _fastest(self) -> Asking[Node]:
        if not (yield from self._wants_float16()) or (yield from self._float16_obstacle()):
            return self._int8.compiled
        if self._choice.prefers_float((yield self._choice.front)):
            return self._float16.compiled

        # Both are compiled, so neither has to be taken at its price.
        ours = Artifact.load((yield self._int8.compiled).files)
        rival = Artifact.load((yield self._float16.compiled).files)
        if _fault_of(ours) or _is_no_faster(ours.estimated_ms, rival.estimated_ms):
            return self._float16.compiled
        return self._int8.compiled

    def _wants_float16(self) -> Asking[bool]:
        searched = yield self._choice.front
        if not self._choice.has_rival(searched):
            return False
        if self._choice.prefers_float(searched):
            return True
        # The search has only priced graphs. A compiler may make a slower file than that promised.
        ours = Artifact.load((yield self._int8.compiled).files)
        return bool(_fault_of(ours)) or _is_no_faster(ours.estimated_ms, ours.float16_ms)

    def _float16_obstacle(self) -> Asking[str | None]:
        for node in (self._overflow, self._float16.compiled):
            result = yield node
            objections = Objections.find(result.files)
            if objections and objections.reasons:
                return objections.reasons[0]
        return _fault_of(Artifact.load(result.files))

    def _add_obstacle(self, compiled: Node) -> Node:
        @self._subject.graph.node(compiled.task.at("float16-obstacle"), compiled)
        def obstacle(_: Result) -> Asking[Result]:
            if (yield from self._wants_float16()) and (reason := (yield from self._float16_obstacle())):
                return Result({}, warnings=(f"{self._subject.name} cannot be float16. {reason.splitlines()[0]}",))
            return Result({})

        return obstacle

    def _add_winner(self, plan: Callable[[], Asking[Node]]) -> Compiled:
        graph = self._subject.graph
        compiled = graph.supersede(self._int8.compiled, plan)

        def add(stage: str, if_int8: Node) -> Node:
            # It is tolerant so that a model which failed to compile can still be explained.
            @graph.node(compiled.task.at(stage), built=compiled, quantized=if_int8, tolerant=True)
            def winner(built: Result | None, quantized: Result) -> Asking[Result]:
                if built is None or _is_int8(built):
                    return quantized
                return (yield self._float16.model)

            return winner

        return Compiled(
            model=add("fastest-model", self._int8.model),
            compiled=compiled,
            made_from=add("fastest-graph", chosen_for(self._int8.model) or self._int8.model),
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


def _fault_of(artifact: Artifact) -> str | None:
    return artifact.unrunnable or artifact.miscompiled


def _is_no_faster(int8_ms: float | None, float16_ms: float | None) -> bool:
    return int8_ms is not None and float16_ms is not None and int8_ms >= float16_ms
