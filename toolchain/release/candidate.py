"""A model's variant, with the nodes that a release needs of it."""

from collections.abc import Callable
from dataclasses import dataclass

from toolchain.engine.graph import Asking, Node
from toolchain.quantize.choice import chosen_for
from toolchain.targets.base import Variant


@dataclass(frozen=True, eq=False, kw_only=True)
class ReleaseCandidate:
    """A model's variant, on its way to a release."""

    target: str
    variant: Variant
    gate: Node
    made_from: Node  # the ONNX model that computes what the compiled file does
    skipped: str | None = None  # why an optional target is not built here
    uncompiled_gate: Node | None = None  # for what the host can measure while the compiler is missing
    chosen: Callable[[], Asking[Variant]] | None = None  # with `fallback`, gives the try that `variant` stands for

    @property
    def model(self) -> str:
        return self.variant.subject.name

    def released(self) -> Asking[Variant]:
        """Gives the try that `fallback` chose, or else the declared variant."""
        if self.chosen is None:
            return self.variant
        return (yield from self.chosen())

    @property
    def goal(self) -> Node:
        """The last step that must succeed. A missing compiler excuses an optional variant, but no earlier step."""
        if self.skipped:
            return self.uncompiled_gate or self.variant.model
        return self.gate


def made_from(variant: Variant) -> Node:
    """Returns the node of the ONNX model that computes what the compiled file does: the quantized one, if any."""
    return variant.made_from or chosen_for(variant.model) or variant.model
