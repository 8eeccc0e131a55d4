"""The node that holds a variant to its model's gate."""

from collections.abc import Callable

from toolchain.engine.graph import Node, Result, Step, TaskId, warnings_in
from toolchain.quantize.choice import Choice, choice_for
from toolchain.records.artifact import Artifact, is_quantized
from toolchain.records.files import TAIL, EvalFiles, FileSet
from toolchain.records.front import Front, Point
from toolchain.records.objections import Objections
from toolchain.records.score import Examined, Fallback, Recovery, Score
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.targets.advice import failure, traits_of
from toolchain.targets.base import Variant
from toolchain.validate.requests import ApplyGate, Limits


def add_gate(
    task: TaskId,
    variant: Variant,
    *,
    binding: bool = True,
    could_fall_back: bool = False,
    after: Node | None = None,
    fallback: Fallback | None = None,
    beside: Choice | None = None,
) -> Node:
    """Adds the node that scores a variant and applies its model's gate.

    A gate that is not `binding` gives its figures, and fails nothing. A variant that is made from no front is shown
    `beside` that of another.
    """
    subject = variant.subject
    own = choice_for(variant.model)
    choice = own or beside

    def scored(
        model: Result,
        compiled: Result,
        run: Result,
        data: Result,
        doubted: Result,
        imported: Result,
        objections: Result | None,
        searched: Result | None,
        float16_obstacle: Result | None,
    ) -> Step:
        # A compiler may have left more to the host than the model that it was given did.
        files = FileSet(model.files).only(TAIL, Recovery.FILE)
        files |= FileSet(compiled.files).only(TAIL, Artifact.FILE)
        if objections:
            files |= FileSet(objections.files).only(Objections.FILE)
        front = choice.read(searched) if choice and searched else None
        point = _point_of(own, front, Artifact.load(files).precision) if front else None
        return ApplyGate(
            run=run.files,
            variant=FileSet(files),
            data=EvalFiles(data.files),
            examined=doubted[Examined.FILE],
            scoring=subject.scoring,
            evidence=variant.evidence,
            gate=_limits(variant),
            source=traits_of(Signature.load(imported.files)),
            front=front,
            point=point.name if point else None,
            fallback=fallback,
            float16_obstacle=next(iter(warnings_in([float16_obstacle])), None),
        ).step(BASE)

    return subject.graph.node(
        task,
        model=variant.model,
        compiled=variant.compiled,
        run=variant.outputs,
        data=subject.validation.files,
        doubted=subject.doubted,
        imported=subject.imported,
        objections=variant.objections,
        searched=choice.front if choice else None,
        float16_obstacle=variant.float16_obstacle,
        after=(after,) if after else (),
        verdict=verdict_on(variant, could_fall_back=could_fall_back) if binding else None,
    )(scored)


def verdict_on(variant: Variant, *, could_fall_back: bool = False) -> Callable[[Result], None]:
    """Returns the check that fails the build if the variant has failed its gate."""

    def verdict(scored: Result) -> None:
        score = Score.load(scored.files)
        if score.failures:
            raise failure(variant, score, could_fall_back=could_fall_back)

    return verdict


def _point_of(choice: Choice | None, front: Front, precision: str) -> Point | None:
    """Gives the point that a compiled file of this precision was made from."""
    if choice and is_quantized(precision):
        return choice.point(front)
    if front.unquantized and front.unquantized.precision == precision:
        return front.unquantized
    return None


def _limits(variant: Variant) -> Limits:
    gate = variant.subject.model.gate
    max_ms = gate.max_ms_for(variant.subject.target, variant.name, is_for_any_cpu=variant.native)
    return Limits(**gate.model_dump(exclude={"max_ms"}), max_ms=max_ms)
