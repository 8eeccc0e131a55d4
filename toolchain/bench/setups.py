"""Variants that are built only to be timed: with other options, at another batch size, or left in float."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from toolchain.config.loading import changed_options
from toolchain.config.schema import TargetOptions
from toolchain.devices.nodes import Device, on_device
from toolchain.engine.graph import Graph, Node, TaskId
from toolchain.records.codec import Json
from toolchain.targets.base import FLOAT, Variant, installed_targets
from toolchain.targets.gate import add_gate
from toolchain.validate.model import ModelGraph

LONGEST_LABEL = 48


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """A variant as it is timed."""

    target: str
    variant: Variant
    path: tuple[str, ...]  # what follows the stage in its tasks' names
    options: TargetOptions | None  # None for the float model
    changes: Json = field(default_factory=dict)  # to the project's own options
    score: Node | None = None

    @property
    def model(self) -> str:
        return self.variant.subject.name

    @property
    def label(self) -> str:
        return _label(self.changes)


class Setups:
    """Makes each setup once, in a scope of the graph. Its nodes join the project's only when they are adopted."""

    def __init__(self, graph: Graph, devices: Iterable[Device]) -> None:
        self._devices = list(devices)
        self._scope = cache(lambda label: Graph(graph, ("setup", task_word(label))))
        self._batched: dict[tuple[str, str, int], dict[str, Node]] = {}
        self.in_float = cache(self._in_float)

    def own(self, target: str, variant: Variant, options: TargetOptions) -> Setup:
        """Returns the setup of a variant that the project builds anyway."""
        return _scored(Setup(target=target, variant=variant, path=variant.compiled.task.path, options=options))

    def changed(self, target: str, own: Iterable[Setup], changes: Json) -> Iterator[Setup]:
        """Yields the target's variants with `changes` to its options, for the models in which that changes anything."""
        scope = self._scope(f"{target} {_label(changes)}")
        before = {each.variant.subject: each.options for each in own if each.target == target and each.options}
        old = {replace(subject, graph=scope): options for subject, options in before.items()}
        new = {subject: changed_options(target, options, changes) for subject, options in old.items()}
        if not new:
            return
        for variant in installed_targets()[target].add_variants(new):
            options = new[variant.subject]
            earlier = old[variant.subject]
            differing = {key: changes[key] for key in changes if getattr(options, key) != getattr(earlier, key)}
            if differing:
                variant = on_device(target, variant, self._devices)
                path = variant.compiled.task.path
                yield _scored(Setup(target=target, variant=variant, path=path, options=options, changes=differing))

    def compiled(self, setup: Setup, batch: int) -> Node:
        """Returns the node that compiles a setup for this batch size if the target can, and otherwise for batch 1."""
        variant = setup.variant
        target = installed_targets()[setup.target]
        calibrates = variant.subject.calibration in variant.compiled.needs  # on samples of batch 1
        is_chosen = variant.subject.model.fallback and not setup.changes  # so its options may not be what was built
        if batch == 1 or not target.batches or calibrates or is_chosen:
            return variant.compiled
        kind = f"{setup.target} {setup.label}".strip() if setup.options else FLOAT
        key = (setup.model, kind, batch)
        if key not in self._batched:
            subject = variant.subject.in_batches(batch, self._scope(f"{kind} batch={batch}"))
            made = target.add_variants({subject: setup.options}) if setup.options else [_baseline(subject)[1]]
            self._batched[key] = {each.name: each.compiled for each in made}
        return self._batched[key][variant.name]

    def _in_float(self, subject: ModelGraph) -> Setup:
        target, variant = _baseline(replace(subject, graph=self._scope(FLOAT)))
        return _scored(Setup(target=target, variant=variant, path=(FLOAT, subject.name), options=None))


def _baseline(subject: ModelGraph) -> tuple[str, Variant]:
    """Returns the float model's variant, and the name of the target that builds it."""
    return next((name, each.baseline(subject)) for name, each in installed_targets().items() if each.baseline)


def _scored(setup: Setup) -> Setup:
    """Gives a setup its score. A variant that fails its gate is still timed, since that may be the very question."""
    return replace(setup, score=add_gate(TaskId("score", *setup.path), setup.variant, binding=False))


def task_word(label: str) -> str:
    """Turns a label into a word for a task's name: doit forbids `=` there, and the task's log is a file."""
    word = re.sub(r"[^\w.+-]", "-", label.strip().replace(" ", "+"))
    if len(word) <= LONGEST_LABEL and re.fullmatch(r"[\w.= -]*", label):
        return word
    return f"{word[:LONGEST_LABEL]}-{hashlib.sha256(label.encode()).hexdigest()[:6]}"


def _label(changes: Json) -> str:
    plain = partial(json.dumps, separators=(",", ":"), default=str)
    return " ".join(f"{key}={value if isinstance(value, str) else plain(value)}" for key, value in changes.items())
