"""Scores stored outputs and holds them to the gate. Runs a model only to find why the float one is in doubt."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.errors import abbreviate
from toolchain.records.artifact import Artifact, RunInfo, is_quantized
from toolchain.records.files import OUTPUTS
from toolchain.records.score import Fallback, Recovery, Score, Validation
from toolchain.validate.requests import ApplyGate, Limits
from toolchain.validate.workers.accuracy import Accuracy
from toolchain.validate.workers.evaluator import Evaluator
from toolchain.validate.workers.stored import read_outputs


def apply_gate(out: Path, request: ApplyGate) -> str:
    limits, variant, about = request.gate, request.variant, RunInfo.find(request.run) or RunInfo()
    artifact, recovery = Artifact.load(variant), Recovery.find(variant)
    if OUTPUTS in request.run:
        evaluator = Evaluator(request.data, request.scoring)
        outputs = partial(read_outputs, request.run[OUTPUTS], variant.tail, evaluator.reader)
        accuracy = Accuracy(evaluator, outputs, limits)
        figures = replace(accuracy.figures(), evidence=about.evidence or request.evidence)
        failures = list(accuracy.failures(request.source, recovery))
        summary = f"{figures.metric} {figures.value:.3f}, float {figures.reference:.3f}"
    else:
        figures, summary = Validation(), "unmeasured"
        failures = [] if limits.allow_unmeasured else [_unmeasured(about.note or "")]
    failures += _placement(artifact, limits, on_device=figures.evidence == "device")
    Score.of(figures, note=about.note, fallback=Fallback.find(variant), recovery=recovery, failures=failures).save(out)
    return summary


def _unmeasured(note: str) -> str:
    return (
        f"Its accuracy is unmeasured, so it is not released.\n{note}\n"
        "To release it all the same, set `allow_unmeasured = true` in the model's `gate` table."
    )


def _placement(artifact: Artifact, limits: Limits, *, on_device: bool) -> Iterator[str]:
    """What is wrong with where its layers run."""
    if artifact.unrunnable and not on_device:
        yield artifact.unrunnable
    if is_quantized(artifact.precision) and artifact.float_mac_share > limits.max_float_share:
        yield (
            f"{artifact.float_mac_share:.0%} of the multiply-adds are in float, "
            f"and `max_float_share` is {limits.max_float_share:g}.\nLeave fewer layers in float, or raise it."
        )
    if (share := artifact.accelerated_mac_share) is not None and share < limits.min_accelerated_share:
        yield (
            f"Only {share:.0%} of the multiply-adds run on the accelerator, and "
            f"`min_accelerated_share` is {limits.min_accelerated_share:g}. "
            f"On the CPU: {abbreviate(artifact.cpu_layers or ())}.\nReplace those operators, or lower it."
        )
