from dataclasses import dataclass

from toolchain.config.schema import Model
from toolchain.engine.graph import Node
from toolchain.targets.base import Variant


@dataclass(frozen=True)
class Candidate:
    """A model's variant, on its way to a release."""

    model: str
    settings: Model
    target: str
    variant: Variant
    gate: Node
    skipped: str | None = None  # why an optional target is not built here
    rehearsal: Node | None = None  # like `gate`, for what the host can measure while the compiler is missing

    @property
    def goal(self) -> Node:
        """The last step that must succeed. A missing compiler excuses an optional variant, but no earlier step."""
        return (self.rehearsal or self.variant.model) if self.skipped else self.gate

    @property
    def made_from(self) -> Node:
        """The ONNX model that computes what the compiled file does: the quantized one, if there is one."""
        nearest = (self.variant.model, *self.variant.model.upstream)
        return next((each for each in nearest if each.name.startswith("quantize:")), self.variant.model)
