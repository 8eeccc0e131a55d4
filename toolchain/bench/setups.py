"""Variants that are built only to be timed: with other options, at another batch size, or left in float."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from toolchain.config.project import changed_options
from toolchain.config.schema import TargetOptions
from toolchain.devices.nodes import Station, on_device
from toolchain.engine.graph import Graph, Node, Plan, Result, Step, lineage
from toolchain.graphs.environment import BASE
from toolchain.targets.base import Variant, installed_targets
from toolchain.targets.onnx.target import FLOAT, add_float
from toolchain.validate.nodes import Subject

LONGEST_LABEL = 48


@dataclass(frozen=True, eq=False)
class Setup:
    """A variant as it is timed."""

    target: str
    variant: Variant
    path: str  # what follows `compile:` in its task's name
    options: TargetOptions | None  # None for the float model
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the project's own options
    score: Node | None = None

    @property
    def model(self) -> str:
        return self.variant.subject.name

    @property
    def label(self) -> str:
        return _label(self.changes)


class Annex(Graph):
    """Takes the nodes that a target adds, under names of their own, and keeps their files out of artifacts/."""

    def __init__(self, label: str, known: Mapping[str, Node]) -> None:
        self.nodes, self._prefix = dict(known), f"setup:{task_word(label)}:"

    def node(self, name: str, *needs: Node | None, **traits: Any) -> Callable[[Plan], Node]:
        def add(plan: Plan) -> Node:
            self.nodes[name] = replace(Node(self._prefix + name, plan, needs, **traits), folder=None)
            return self.nodes[name]

        return add

    def host(self, subject: Subject) -> Subject:
        guest = copy.copy(subject)
        guest.graph = self
        return guest


class Setups:
    """Makes each once. Their nodes join the project's graph only when they are adopted."""

    def __init__(self, graph: Graph, stations: Iterable[Station]) -> None:
        self._graph, self._stations = graph, list(stations)
        self._annex = cache(self._new_annex)
        self._batched: dict[tuple[str, str, str, int], dict[str, Node]] = {}
        self._enlarged: dict[tuple[str, int], Node] = {}
        self.floating = cache(self._floating)

    def adopt(self, nodes: Iterable[Node]) -> None:
        for node in lineage(nodes):
            self._graph.nodes.setdefault(node.name, node)

    def own(self, target: str, variant: Variant, options: TargetOptions) -> Setup:
        return _scored(Setup(target, variant, variant.compiled.name.removeprefix("compile:"), options))

    def changed(self, target: str, own: Iterable[Setup], changes: Mapping[str, Any]) -> Iterator[Setup]:
        """The target's variants with `changes` to its options, for the models in which that changes anything."""
        annex = self._annex(f"{target} {_label(changes)}")
        before = {each.variant.subject: each.options for each in own if each.target == target and each.options}
        orders = {annex.host(subject): changed_options(target, options, changes) for subject, options in before.items()}
        old = dict(zip(orders, before.values(), strict=True))
        for variant in installed_targets()[target].add_variants(orders) if orders else ():
            options = orders[variant.subject]
            differing = {
                key: value
                for key, value in changes.items()
                if getattr(options, key) != getattr(old[variant.subject], key)
            }
            if differing:
                path = variant.compiled.name.split(":", 3)[3]
                variant = on_device(target, variant, path, self._stations)
                yield _scored(Setup(target, variant, path, options, differing))

    def compiled(self, setup: Setup, batch: int) -> Node:
        """For that batch if the target can, and otherwise for batch 1."""
        variant, target = setup.variant, installed_targets()[setup.target]
        calibrates = variant.subject.calibration in variant.compiled.needs  # on samples of batch 1
        if batch == 1 or not target.batches or calibrates:
            return variant.compiled
        kind = f"{setup.target} {setup.label}".strip() if setup.options else FLOAT
        key = (setup.model, kind, variant.model.name, batch)
        if key not in self._batched:
            larger = self._enlarge(variant, batch)
            known = {name: larger for name, node in variant.subject.graph.nodes.items() if node is variant.model}
            subject = Annex(f"{kind} batch={batch}", known).host(variant.subject)
            subject.floats = larger if variant.model is subject.floats else subject.floats
            made = target.add_variants({subject: setup.options}) if setup.options else [add_float(subject)]
            self._batched[key] = {each.name: each.compiled for each in made}
        return self._batched[key][variant.name]

    def _floating(self, subject: Subject) -> Setup:
        return _scored(Setup("onnx", add_float(self._annex(FLOAT).host(subject)), f"{FLOAT}:{subject.name}", None))

    def _new_annex(self, label: str) -> Annex:
        return Annex(label, {name: node for name, node in self._graph.nodes.items() if name.startswith("quantize:")})

    def _enlarge(self, variant: Variant, batch: int) -> Node:
        subject, key = variant.subject, (variant.model.name, batch)
        if key not in self._enlarged:

            def plan(model: Result, samples: Result) -> Step:
                inputs: dict[str, Any] = {"model": model.files, "samples": samples["samples.bin"]}
                return Step("toolchain.bench.batching:enlarge", BASE, inputs, {"name": subject.name, "batch": batch})

            name = f"setup:batch-{batch}:{variant.model.name}"
            self._enlarged[key] = Node(name, plan, (variant.model, subject.validation.samples))
        return self._enlarged[key]


def _scored(setup: Setup) -> Setup:
    """A variant that fails its gate is still timed, since that may be the very question."""
    variant = setup.variant
    score = variant.subject.add_gate(
        f"score:{setup.path}", variant.model, variant.compiled, variant.outputs, variant.evidence, binding=False
    )
    return replace(setup, score=score)


def task_word(label: str) -> str:
    """doit forbids `=` in a task's name, and its log is a file."""
    word = re.sub(r"[^\w.+-]", "-", label.strip().replace(" ", "+"))
    if len(word) <= LONGEST_LABEL and re.fullmatch(r"[\w.= -]*", label):
        return word
    return f"{word[:LONGEST_LABEL]}-{hashlib.sha256(label.encode()).hexdigest()[:6]}"


def _label(changes: Mapping[str, Any]) -> str:
    plain = partial(json.dumps, separators=(",", ":"), default=str)
    return " ".join(f"{key}={value if isinstance(value, str) else plain(value)}" for key, value in changes.items())
