"""Chooses the faster of int8 and float16 that keeps its accuracy, where models.toml names no precision.

Only calibration samples and compilers have a say. The slower is compiled only if the other disappoints.
"""

from collections.abc import Callable
from dataclasses import replace

from toolchain.engine.graph import Asking, Node, Result, Step
from toolchain.quantize.choice import Choice, chosen_for
from toolchain.records.artifact import Artifact, is_quantized
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.records.objections import Objections
from toolchain.sources.environments import BASE
from toolchain.targets.float16.requests import CheckOverflow, Float16Layers
from toolchain.validate.model import ModelGraph


class Compiled(Frozen, kw_only=True):
    """The nodes of one compiled file. They mean what they do in a `Variant`."""

    model: Node
    compiled: Node
    made_from: Node | None = None
    float16_obstacle: Node | None = None


class PrecisionChoice:
    """The choice between an int8 build, which is in the graph, and a float16 one, which runs only if it is asked for.

    A float16 build that cannot be compiled gives objections in place of a file.
    """

    def __init__(self, subject: ModelGraph, choice: Choice, *, int8: Compiled, float16: Compiled) -> None:
        self._subject = subject
        self._choice = choice
        self._int8 = int8
        self._float16 = float16
        self._overflow = _add_overflow_trial(subject, float16)

    def add_fastest(self) -> Compiled:
        """Adds the nodes that hand on the faster build's files."""
        chosen = self._add_chosen(self._fastest)
        return replace(chosen, float16_obstacle=self._add_obstacle(chosen.compiled))

    def add_same_precision(self, released: Node) -> Compiled:
        """Adds the nodes that hand on the build with the `released` file's precision.

        That is for a larger batch, which is timed in place of the released file.
        """

        def same() -> Asking[Node]:
            built = yield released
            return self._int8.compiled if _is_int8(built) else self._float16.compiled

        return self._add_chosen(same)

    def _fastest(self) -> Asking[Node]:
        wants_float16 = yield from self._wants_float16()
        if not wants_float16:
            return self._int8.compiled
        obstacle = yield from self._float16_obstacle()
        if obstacle:
            return self._int8.compiled
        searched = yield self._choice.front
        if self._choice.prefers_float(searched):
            return self._float16.compiled

        # Both are compiled, so neither has to be taken at its price.
        int8 = Artifact.load((yield self._int8.compiled).files)
        float16 = Artifact.load((yield self._float16.compiled).files)
        if _fault_of(int8) or _is_no_faster(int8.estimated_ms, float16.estimated_ms):
            return self._float16.compiled
        return self._int8.compiled

    def _wants_float16(self) -> Asking[bool]:
        searched = yield self._choice.front
        if not self._choice.has_rival(searched):
            return False
        if self._choice.prefers_float(searched):
            return True
        # The search has only priced graphs. A compiler may make a slower file than that promised.
        int8 = Artifact.load((yield self._int8.compiled).files)
        return bool(_fault_of(int8)) or _is_no_faster(int8.estimated_ms, int8.float16_ms)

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
            wants_float16 = yield from self._wants_float16()
            if not wants_float16:
                return Result({})
            reason = yield from self._float16_obstacle()
            if not reason:
                return Result({})
            return Result({}, warnings=(f"{self._subject.name} cannot be float16. {reason.splitlines()[0]}",))

        return obstacle

    def _add_chosen(self, plan: Callable[[], Asking[Node]]) -> Compiled:
        graph = self._subject.graph
        compiled = graph.supersede(self._int8.compiled, plan)

        def add(stage: str, if_int8: Node) -> Node:
            # It is tolerant so that a model which failed to compile can still be explained.
            @graph.node(compiled.task.at(stage), built=compiled, quantized=if_int8, tolerant=True)
            def chosen(built: Result | None, quantized: Result) -> Asking[Result]:
                if built is None or _is_int8(built):
                    return quantized
                return (yield self._float16.model)

            return chosen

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
