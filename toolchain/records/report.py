"""report.json: the current result of every variant that has one."""

from dataclasses import field
from typing import Literal

from toolchain.records.artifact import ChipMapping
from toolchain.records.codec import Record, null
from toolchain.records.score import Recovery, Validation

VariantStatus = Literal["passed", "failed", "undecided", "unmeasured", "skipped"]


class _Named(Record, kw_only=True):
    model: str
    target: str
    variant: str
    status: VariantStatus


class VariantResult(ChipMapping, Validation, _Named, kw_only=True):
    stages: list[str] | None = None  # its models, if `model` names a pipeline
    recovery: Recovery | None = null()
    precision: str | None = None
    float_mac_share: float | None = null()
    uncompiled: bool | None = None  # the figures are of what a missing compiler would have been given
    files: list[str] = field(default_factory=list)
    reason: str | None = None  # why it is not released
    held_back_by: list[str] | None = None  # the failed pipelines, without which this stage is not released
    failed_task: str | None = None  # if that came before the gate
    warnings: list[str] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        """Whether it fails the build. An undecided or unmeasured variant has a reason unless its gate allows that."""
        if self.status in ("undecided", "unmeasured"):
            return self.reason is not None
        return self.status == "failed"


class Report(Record, file="report.json", kw_only=True):
    schema: Literal[1] = 1
    results: list[VariantResult]
    status: Literal["passed", "failed", "incomplete"]
    problems: dict[str, str]  # by the task that failed
