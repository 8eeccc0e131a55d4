from collections.abc import Mapping
from dataclasses import dataclass, field

from toolchain.engine.graph import Node, lineage
from toolchain.quantize.nodes import STAGES
from toolchain.targets.base import Variant


@dataclass(frozen=True)
class ReleaseCandidate:
    """A model's variant, on its way to a release."""

    target: str
    variant: Variant
    gate: Node
    made_from: Node  # the ONNX model that computes what the compiled file does
    skipped: str | None = None  # why an optional target is not built here
    uncompiled_gate: Node | None = None  # for what the host can measure while the compiler is missing
    tries: Mapping[str, Variant] = field(default_factory=dict)  # by name, if `fallback` chooses among them

    @property
    def model(self) -> str:
        return self.variant.subject.name

    @property
    def goal(self) -> Node:
        """The last step that must succeed. A missing compiler excuses an optional variant, but no earlier step."""
        return (self.uncompiled_gate or self.variant.model) if self.skipped else self.gate


def made_from(variant: Variant) -> Node:
    """The quantized model, if there is one."""
    return next((each for each in reversed(lineage([variant.model])) if each.task.stage in STAGES), variant.model)
