"""A line of the benchmark history."""

from dataclasses import field
from typing import Literal

from toolchain.records.codec import Json, Record, null

SCHEMA = 1


class TimedAccuracy(Record):
    metric: str
    value: float
    evidence: str
    dataset: str
    dataset_sha256: str
    labelled: bool
    # With "content", `dataset_sha256` is of the samples alone. Without, it is of an index whose form has since changed.
    dataset_digest: Literal["content"] | None = None
    labels_sha256: str | None = None
    unit: str | None = None  # of the metric, such as dB
    reference: float | None = null()
    samples: int | None = null()
    passed: bool | None = null()  # None for the float model


class Figures(Record, kw_only=True):
    """The measured figures of one model in one mode."""

    position: int | None = null()
    mode: str
    batching: Literal["compiled", "queued"] | None = null()
    requests: int | None = None
    min_ms: float | None = None
    median_ms: float
    p90_ms: float
    p99_ms: float
    max_ms: float | None = None
    mean_ms: float | None = None
    stdev_ms: float | None = None
    spread: float
    per_second: float
    total_per_second: float | None = None
    after_switch_ms: float | None = None
    load_ms: float | None = None
    peak_mb: float | None = null()
    added_mb: float | None = null()
    others_cores: float | None = null()
    rounds_ms: list[float]
    rounds_per_second: list[float]
    runtime: Json = field(default_factory=dict)  # in its own words
    platform: Json | None = null()
    profile: Json | None = None  # each layer's time, and the memory, where the runtime tells them


class Timings(Record, file="timings.json"):
    timings: list[Figures]
    skipped: str | None = None


class BenchCase(Record, kw_only=True):
    """What was to be timed. A variant that no device runs has only the first four."""

    model: str
    target: str = ""
    variant: str
    setup: str
    sharing: str | None = null()
    position: int | None = null()
    device: str | None = null()
    address: str | None = None
    unit: str | None = null()
    batch: int | None = null()
    threads: int | None = null()
    mode: str | None = null()
    accuracy: TimedAccuracy | None = null()
    options: Json | None = None
    precision: str | None = None
    files: dict[str, str] | None = None  # the SHA-256 of each, by name
    built_for: Json | None = None
    toolchains: dict[str, dict[str, str]] | None = None
    extra: Json = field(default_factory=dict)

    @property
    def identity(self) -> tuple[object, ...]:
        """The fields that tell this case from others, and are the same in every run."""
        what = self.sharing, self.model, self.position, self.variant, self.setup
        return *what, self.device, self.batch, self.threads, self.mode


class Untimed(BenchCase, kw_only=True):
    status: Literal["failed", "skipped"]
    reason: str


class Timed(Figures, BenchCase, kw_only=True):
    status: Literal["measured"] = "measured"
    float_ratio: float | None = null()


class BenchRun(Record, kw_only=True):
    schema: int = SCHEMA
    id: str
    time: str
    tags: list[str]
    interrupted: bool = False
    project: Json | None = None
    commit: str | None = null()
    edgekiln: str | None = None
    settings: Json | None = None
    entries: list[Untimed | Timed]
    extra: Json = field(default_factory=dict)

    @property
    def timed(self) -> list[Timed]:
        return [each for each in self.entries if isinstance(each, Timed)]
