"""`fallback = true`: after a failed gate a variant is built in other ways, and the first that passes takes its place.

Every try is in the graph from the start, on the condition that those before it have failed.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from toolchain.config.project import changed_options
from toolchain.config.schema import TargetOptions
from toolchain.devices.nodes import Device, on_device
from toolchain.engine.environments import HOST
from toolchain.engine.graph import DIST, Graph, Node, Result, Step
from toolchain.records.artifact import Artifact
from toolchain.records.score import Attempt, Fallback, Score
from toolchain.release.candidate import ReleaseCandidate, made_from
from toolchain.release.requests import Choose
from toolchain.targets.base import Variant, installed_targets
from toolchain.targets.gate import add_gate
from toolchain.targets.ways_out import WayOut

STAGE = "try"


@dataclass(frozen=True, eq=False)
class Try:
    way: WayOut
    variant: Variant
    score: Node


Results = Mapping[Try, Result]  # of a try that was not needed, each is empty


class Tries:
    def __init__(self, target: str, variant: Variant, options: TargetOptions, devices: Collection[Device]) -> None:
        self._target, self._declared, self._options, self._devices = target, variant, options, devices
        self._graph, self._task = variant.subject.graph, variant.compiled.task
        self._tries = [self._scored(WayOut("as declared"), variant)]
        for way in variant.ways_out:
            self._tries.append(self._scored(way, self._changed(way)))
            self._graph.adopt([self._tries[-1].score])

    def candidate(self) -> ReleaseCandidate:
        """The chosen try, under the names and in the folder that the declared build would have had."""
        first = self._tries[0].variant
        compiled = self._published(lambda each: each.compiled)
        uncompiled = first.uncompiled and self._published(lambda each: each.uncompiled or each.compiled)
        model = self._chosen("chosen-model", lambda each: each.model)
        outputs = self._chosen("chosen-outputs", lambda each: each.outputs, compiled)
        objections = self._chosen("chosen-objections", lambda each: each.objections or each.compiled)
        variant = replace(
            first, model=model, compiled=compiled, uncompiled=uncompiled, outputs=outputs, objections=objections
        )
        gate = add_gate(self._task.at("validate"), variant, after=uncompiled)
        tries = {each.way.name: each.variant for each in self._tries}
        return ReleaseCandidate(self._target, variant, gate, self._chosen("chosen-graph", made_from), tries=tries)

    def _changed(self, way: WayOut) -> Variant:
        declared, subject = self._declared, self._declared.subject
        scope = (STAGE, str(len(self._tries) + 1), declared.name)

        @Graph(scope=scope).node(self._task.at("wanted"), scores=self._each_score())
        def wanted(scores: Results) -> Result:
            last = scores[_made(scores)[-1]]
            return last if (score := Score.load(last.files)).wants_precision and way.suits(score) else Result({})

        settings = subject.model.quantize.model_copy(update=way.quantize)
        model = subject.model.model_copy(update={"quantize": settings})
        changed = replace(subject, graph=Graph(scope=scope, when=wanted), model=model)
        options = changed_options(self._target, self._options, way.options)
        variants = installed_targets()[self._target].add_variants({changed: options})
        return next(each for each in variants if each.name == (way.variant or declared.name))

    def _scored(self, way: WayOut, variant: Variant) -> Try:
        variant = on_device(self._target, replace(variant, name=self._declared.name), self._devices)
        return Try(way, variant, add_gate(variant.compiled.task.at("judge"), variant, binding=False))

    def _published(self, node_of: Callable[[Variant], Node]) -> Node:
        nodes, own = {each: node_of(each.variant) for each in self._tries}, node_of(self._declared)
        folder = own.folder
        self._graph.set_aside(own, (STAGE, "1"))

        @self._graph.node(own.task, built=nodes, scores=self._each_score(), folder=folder)
        def published(built: Results, scores: Results) -> Step:
            attempts = [_attempt(each.way, self._target, built[each], scores[each]) for each in _made(scores)]
            return Choose(files=built[_best(scores)].files, fallback=Fallback(attempts)).step(HOST)

        return published

    def _chosen(self, stage: str, node_of: Callable[[Variant], Node], *needs: Node) -> Node:
        nodes = {each: node_of(each.variant) for each in self._tries}
        add = self._graph.node(self._task.at(stage), *needs, results=nodes, scores=self._each_score())
        return add(lambda *_, results, scores: results[_best(scores)])

    def _each_score(self) -> dict[Try, Node]:
        return {each: each.score for each in self._tries}


def _made(scores: Results) -> list[Try]:
    return [each for each, result in scores.items() if result.files]


def _best(scores: Results) -> Try:
    """The one that passed, or else the declared one, whose failure the user can act on."""
    made = _made(scores)
    return made[0] if Score.load(scores[made[-1]].files).failures else made[-1]


def _attempt(way: WayOut, target: str, built: Result, scored: Result) -> Attempt:
    artifact, score = Artifact.load(built.files), Score.load(scored.files)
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
