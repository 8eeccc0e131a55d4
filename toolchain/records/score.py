"""What recovery and the gate found. These fields go into report.json and the manifest."""

from typing import Literal

from toolchain.records.codec import Json, Record, null
from toolchain.records.front import Front, Point, is_good

Accuracy = Literal["kept", "lost", "unknown"]


def figure(value: float, unit: str | None, *, as_set: bool = False) -> str:
    """Writes a score or a drop for people: 0.871, or 28.62 dB. `as_set` keeps all the digits of a limit."""
    if unit is None:
        return f"{value:g}" if as_set else f"{value:z.3f}"
    return f"{value:g} {unit}" if as_set else f"{value:z.2f} {unit}"


class RemedyTrial(Record):
    remedy: str
    loss: float
    gain: float
    kept: bool
    price: float | None = None  # the share that it adds to the estimated time, or to the work


class Recovery(Record, file="recovery.json"):
    plain_loss: float
    loss: float
    good_loss: float
    float_budget: float
    remedies: list[RemedyTrial]
    worst_layers: list[str]
    collapsed_channels: list[str]
    rescaled: bool = False  # some inner channels no longer have the float model's values
    loss_bound: float | None = None  # how high the loss may be on other images like those held apart
    held_apart: int | None = None
    calibrators: dict[str, int] | None = None  # how many tensors each has won
    not_learned: str | None = None  # why learning was wanted, and could not be done

    @property
    def is_good(self) -> bool:
        return is_good(loss=self.loss, bound=self.loss_bound or self.loss, good_loss=self.good_loss)


class Detail(Record):
    reference: float | None
    value: float


class CheckResult(Record):
    name: str
    value: float
    least: float
    count: int
    passed: bool


class Doubt(Record):
    """Why agreeing with the float model would prove little."""

    reason: str
    causes: list[str]  # the settings that may be to blame


class Examined(Record, file="examined.json"):
    """What came of doubting the float model."""

    doubt: Doubt | None


class Attempt(Record):
    """One build of a variant that was held to the gate."""

    name: str
    settings: Json  # its changes to the model's tables in models.toml
    precision: str
    float_mac_share: float
    size: int  # of its files, in bytes
    cycles: int | None  # as its compiler estimates
    value: float | None
    failure: str | None
    estimated_ms: float | None = None


class Fallback(Record):
    """The declared build failed its gate, so others were tried against the validation set, until one passed."""

    attempts: list[Attempt]

    @property
    def released(self) -> Attempt | None:
        return None if self.attempts[-1].failure else self.attempts[-1]

    @property
    def choice(self) -> str:
        count = len(self.attempts)
        return f"fell back to {self.released.name}, try {count}" if self.released else f"all {count} tries failed"

    @property
    def cost(self) -> str:
        """The size and time of the last attempt against those of the declared build, in words."""
        first = self.attempts[0]
        last = self.attempts[-1]
        costs = [f"{last.size / first.size:.2f} times the size"]
        if first.estimated_ms and last.estimated_ms:
            costs.append(f"{last.estimated_ms / first.estimated_ms:.2f} times the estimated time")
        elif first.cycles and last.cycles:
            costs.append(f"{last.cycles / first.cycles:.2f} times the cycles")
        return " and ".join(costs)

    def __str__(self) -> str:
        tried = f"{len(self.attempts)} builds were tried against the validation set"
        if not self.released:
            return f"{tried}, and all failed: {', '.join(each.name for each in self.attempts)}."
        return (
            f"The declared build failed its gate, and the fallback chose {self.released.name}, with {self.cost}. "
            f"{tried}, so this score may flatter it a little."
        )


class SourceTraits(Record, kw_only=True):
    """What it depends on, whether a piece of advice is true for a model."""

    quantized: bool = False
    has_integer_layers: bool = False  # unlike a graph from quantization-aware training, which only rounds floats
    picking: str | None = None  # an operator of its own that picks among values, such as ArgMax
    likely_task: str | None = None  # which the outputs of such a model fit


class Validation(Record, kw_only=True):
    """All is None where nothing was measured."""

    evidence: str | None = null()
    accuracy: Accuracy | None = None
    samples: int | None = null()
    pictures: int | None = None  # the samples, with copies and crops of one picture counted once
    windows: int | None = None  # where the samples are recordings: their windows or steps, without the quiet copies
    metric: str | None = null()
    unit: str | None = None  # of the metric and its drop, such as dB. None for a score from 0 to 1
    reference: float | None = null()
    value: float | None = null()
    max_drop: float | None = None
    max_ms: float | None = None
    drop_interval: tuple[float, float] | None = None
    decisive: bool | None = None  # `max_drop` lies outside the interval
    undecided: bool | None = None  # the interval reaches far past `max_drop`, or the pictures are very few
    samples_to_decide: int | None = None
    details: dict[str, Detail] | None = None
    checks: list[CheckResult] | None = None  # those that failed, then those nearest their limits
    weak_reference: str | None = None  # why a gate could hardly fail
    overruled: list[str] | None = None  # the keys that let it pass all the same
    note: str | None = None
    fallback: Fallback | None = None
    front: Front | None = None  # the ways to build it that the quantizer found
    point: str | None = None  # the name of the one that was built, if it is on the front

    @property
    def drop(self) -> float:
        assert self.reference is not None and self.value is not None
        return self.reference - self.value

    @property
    def interval(self) -> str:
        if self.drop_interval is None:
            return ""
        low, high = map(self.figure, self.drop_interval)
        return f"{low.removesuffix(f' {self.unit}')} to {high}"

    def figure(self, value: float | None, *, as_set: bool = False) -> str:
        """Writes one of its figures in the metric's unit."""
        assert value is not None
        return figure(value, self.unit, as_set=as_set)


class Score(Validation, file="score.json", kw_only=True):
    recovery: Recovery | None
    failures: list[str]
    is_faulty: bool = False  # it fails whatever the samples say, as when too many layers run on the CPU
    float16_obstacle: str | None = None  # why float16 is known to be no way out
    source: SourceTraits = SourceTraits()
    precision: str | None = None  # these three are its artifact's
    estimated_ms: float | None = None
    float16_ms: float | None = None

    @property
    def misses_max_ms(self) -> bool:
        """Whether it is too slow, or cannot be shown to be fast enough."""
        return self.max_ms is not None and (self.estimated_ms is None or self.estimated_ms > self.max_ms)

    @property
    def built_point(self) -> Point | None:
        points = [*self.front.points, self.front.unquantized] if self.front else []
        return next((each for each in points if each and each.name == self.point), None)

    @property
    def status(self) -> Literal["passed", "failed", "undecided", "unmeasured"]:
        if self.value is None:
            return "unmeasured"
        if self.undecided and not self.is_faulty:
            return "undecided"
        return "failed" if self.failures else "passed"

    @property
    def wants_precision(self) -> bool:
        """Whether it failed with a clear verdict. No more precise build would help one that is undecided."""
        return bool(self.failures) and self.accuracy in ("kept", "lost")
