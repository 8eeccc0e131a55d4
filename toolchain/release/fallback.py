"""`fallback = true`: after a failed gate a variant is built in other ways, and the first that passes takes its place.

The graph holds only the declared build. A further try is drawn when the one before it has failed.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from toolchain.config.loading import changed_options
from toolchain.config.schema import TargetOptions
from toolchain.devices.nodes import Device, on_device
from toolchain.engine.graph import DIST, Asking, Graph, Node, Result, lineage, warnings_in
from toolchain.quantize.choice import choice_for
from toolchain.records.artifact import Artifact
from toolchain.records.frozen import Frozen
from toolchain.records.score import Attempt, Fallback, Score
from toolchain.release.candidate import ReleaseCandidate, made_from
from toolchain.targets.base import Variant, installed_targets
from toolchain.targets.gate import add_gate, verdict_on
from toolchain.targets.ways_out import WayOut, along_the_front

STAGE = "try"
AS_DECLARED = WayOut("as declared")


class Try(Frozen, kw_only=True):
    """One way of building a variant."""

    way: WayOut  # all its changes
    route: WayOut  # those that led to its front, which leaves out the choice of a point
    variant: Variant
    judge: Node  # its gate, which fails nothing


Scored = list[tuple[Try, Score]]


class Tries:
    """The declared build of a variant, and the further builds that are drawn as they are needed."""

    def __init__(self, variant: Variant, options: TargetOptions, devices: Collection[Device]) -> None:
        self._options = options
        self._devices = devices
        self._subject = variant.subject
        self._task = variant.compiled.task
        self._choice = choice_for(variant.model)
        declared = on_device(self._subject.target, variant, devices)
        self._declared = Try(way=AS_DECLARED, route=AS_DECLARED, variant=declared, judge=self._gate_of(declared))
        self._drawn: dict[str, Try] = {}

    def candidate(self) -> ReleaseCandidate:
        """Gives the chosen try the names and the folder of the declared build."""
        declared = self._declared.variant
        compiled = self._in_place_of(declared.compiled, lambda each: each.compiled)
        uncompiled = None
        if declared.uncompiled:
            uncompiled = self._in_place_of(declared.uncompiled, lambda each: each.uncompiled or each.compiled)

        def add(stage: str, plan: Callable[[], Asking[Result]]) -> Node:
            return self._subject.graph.node(self._task.at(stage), compiled)(lambda _: plan())

        variant = replace(
            declared,
            model=add("chosen-model", lambda: self._result_of(lambda each: each.model)),
            made_from=add("chosen-graph", lambda: self._result_of(made_from)),
            compiled=compiled,
            float16_obstacle=None,
            uncompiled=uncompiled,
            outputs=add("chosen-outputs", self._outputs),
            objections=add("chosen-objections", lambda: self._result_of(lambda each: each.objections)),
        )
        gate = self._subject.graph.node(
            self._task.at("validate"),
            variant.outputs,
            after=(uncompiled,) if uncompiled else (),
            verdict=verdict_on(declared),
        )(lambda _: self._gate())
        return ReleaseCandidate(
            target=self._subject.target,
            variant=variant,
            gate=gate,
            made_from=made_from(variant),
            chosen=self._chosen,
        )

    def _run(self) -> Asking[Scored]:
        """Makes one try after another, until one passes or none is left."""
        scored: Scored = []
        current: Try | None = self._declared
        while current:
            result = yield current.judge
            scored.append((current, Score.load(result.files)))
            current = self._next(scored)
        return scored

    def _next(self, scored: Scored) -> Try | None:
        """Goes along the last try's front, and from its end on to the target's own ways out."""
        last, score = scored[-1]
        if not score.wants_precision:
            return None
        _, declared = scored[0]
        score = replace(score, float16_obstacle=declared.float16_obstacle)  # which only that try can know
        tried = {each.way.name for each, _ in scored}
        built = {each_score.point for each, each_score in scored if each.route == last.route}
        for way in along_the_front(choice_for(last.variant.model), score):
            if way.name not in built:
                return self._draw(_combined(last.route, way), route=last.route)
        for way in self._declared.variant.ways_out:
            if way.name not in tried and not way.advice_only and way.suits(declared):
                return self._draw(way, route=way)
        return None

    def _draw(self, way: WayOut, *, route: WayOut) -> Try:
        if way.name not in self._drawn:
            variant = on_device(self._subject.target, self._changed(way), self._devices)
            drawn = Try(way=way, route=route, variant=variant, judge=self._gate_of(variant))
            self._drawn.setdefault(way.name, drawn)
        return self._drawn[way.name]

    def _changed(self, way: WayOut) -> Variant:
        """Draws the declared variant again, with the settings of a way out."""
        subject = self._subject
        name = self._declared.variant.name
        # A graph shares its root's quantizations, which other settings must not.
        has_same_front = way.quantize.keys() <= {"point"}
        scope = (STAGE, re.sub(r"[^\w.]+", "-", way.name))
        graph = Graph(subject.graph if has_same_front else None, scope)
        settings = subject.model.quantize.model_copy(update=way.quantize)
        changed = replace(subject, graph=graph, model=subject.model.model_copy(update={"quantize": settings}))
        options = changed_options(subject.target, self._options, way.options)
        variants = installed_targets()[subject.target].add_variants({changed: options})
        variant = next(each for each in variants if each.name == (way.variant or name))
        return replace(variant, name=name)

    def _gate_of(self, variant: Variant, fallback: Fallback | None = None) -> Node:
        aside = replace(variant.subject, graph=variant.subject.graph.aside())
        return add_gate(
            self._task.at("validate"),
            replace(variant, subject=aside),
            binding=False,
            fallback=fallback,
            beside=self._choice if fallback else None,
        )

    def _chosen(self) -> Asking[Variant]:
        scored = yield from self._run()
        return _best(scored)

    def _in_place_of(self, node: Node, node_of: Callable[[Variant], Node]) -> Node:
        def plan() -> Asking[Node]:
            variant = yield from self._chosen()
            return node_of(variant)

        return self._subject.graph.supersede(node, plan, self._subject.validation.files, self._subject.doubted)

    def _result_of(self, node_of: Callable[[Variant], Node | None]) -> Asking[Result]:
        variant = yield from self._chosen()
        node = node_of(variant)
        if node is None:
            return Result({})
        return (yield node)

    def _outputs(self) -> Asking[Result]:
        """Carries the warnings of the chosen try's steps too, since the graph does not hold those."""
        variant = yield from self._chosen()
        last_steps = [variant.compiled, variant.objections, variant.float16_obstacle, variant.outputs]
        results = []
        for node in lineage(each for each in last_steps if each):
            results.append((yield node))
        outputs = yield variant.outputs
        return replace(outputs, warnings=tuple(warnings_in(results)))

    def _gate(self) -> Asking[Node]:
        scored = yield from self._run()
        if len(scored) == 1:
            return self._declared.judge
        attempts = []
        for each, score in scored:
            built = yield each.variant.compiled
            attempts.append(_attempt(each.way, self._subject.target, built, score))
        return self._gate_of(_best(scored), Fallback(attempts))


def _combined(route: WayOut, point: WayOut) -> WayOut:
    if route is AS_DECLARED:
        return point
    return replace(route, name=f"{route.name} and {point.name}", quantize={**route.quantize, **point.quantize})


def _best(scored: Scored) -> Variant:
    """Gives the try that passed, or else the declared one, whose failure the user can act on."""
    last, score = scored[-1]
    first, _ = scored[0]
    return first.variant if score.failures else last.variant


def _attempt(way: WayOut, target: str, built: Result, score: Score) -> Attempt:
    artifact = Artifact.load(built.files)
    return Attempt(
        name=way.name,
        settings=way.tables(target),
        precision=artifact.precision,
        float_mac_share=artifact.float_mac_share,
        size=sum(path.stat().st_size for path in built.under(DIST).values()),
        cycles=artifact.estimates.cycles if artifact.estimates else None,
        value=score.value,
        failure=score.failures[0].splitlines()[0] if score.failures else None,
        estimated_ms=artifact.estimated_ms,
    )
