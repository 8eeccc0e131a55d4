"""What the gate is told, and score.json, whose fields go into report.json and the manifest."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict


@dataclass(frozen=True)
class Limits:
    """A model's `gate` table."""

    max_drop: float | None = None
    min_agreement: float | None = None
    max_float_share: float = 0.5
    min_accelerated_share: float = 0.5
    require_decisive: bool = False
    allow_weak_reference: bool = False
    allow_unmeasured: bool = False


class Rules(TypedDict):
    task: str
    decoder: str | None
    metric: str | None


class Detail(TypedDict):
    reference: float | None
    value: float


class Checked(TypedDict):
    name: str
    value: float
    least: float
    count: int
    passed: bool


class Figures(TypedDict):
    accuracy: Literal["kept", "lost", "unknown"]
    samples: int
    metric: str
    reference: float
    value: float
    max_drop: float
    drop_interval: list[float]
    decisive: bool
    samples_to_decide: NotRequired[int]
    details: dict[str, Detail]
    checks: list[Checked]  # those that failed, then those nearest their limits
    weak_reference: NotRequired[str]  # why a gate could hardly fail
    overruled: NotRequired[list[str]]  # the keys that let it pass all the same


class Recovery(TypedDict):
    """As much of recovery.json as the gate's advice reads."""

    loss: float
    good_loss: float
    float_budget: float
    worst_layers: list[str]
    collapsed_channels: list[str]
