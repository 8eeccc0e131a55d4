"""Scores stored outputs and holds them to the gate. It runs no model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile
from toolchain.errors import BuildError, abbreviate
from toolchain.records.artifact import Artifact, RunInfo, is_quantized
from toolchain.records.contract import Contract
from toolchain.records.files import OUTPUTS
from toolchain.records.objections import Objections
from toolchain.records.score import Examined, Recovery, Score, SourceTraits
from toolchain.validate.requests import ApplyGate, Limits
from toolchain.validate.workers.accuracy import AccuracyGate, Comparison
from toolchain.validate.workers.outputs import are_equal
from toolchain.validate.workers.recording_evaluator import evaluator_for


def apply_gate(out: Path, request: ApplyGate) -> str:
    """Writes a variant's score, with every reason why it may not be released."""
    limits = request.gate
    run = RunInfo.find(request.run) or RunInfo()
    artifact = Artifact.load(request.variant)
    recovery = Recovery.find(request.variant)
    if OUTPUTS in request.run:
        gate = _accuracy_gate(request, artifact)
        score = replace(gate.score(), evidence=run.evidence or request.evidence)
        objection = gate.objection(_diagnosis(recovery))
        summary = f"{score.metric} {score.figure(score.value)}, float {score.figure(score.reference)}"
    else:
        score = Score(recovery=None, failures=[])
        objection = None if limits.allow_unmeasured else _unmeasured(run.note or "")
        summary = "unmeasured"

    faults = list(_faults_of_the_file(artifact, limits, request.source, on_device=score.evidence == "device"))
    if objections := Objections.find(request.variant):
        faults += objections.reasons
    if objection is None:
        failures = faults
    elif score.undecided:  # more samples would not mend a faulty file, so its faults come first
        failures = [*faults, objection]
    else:
        failures = [objection, *faults]

    replace(
        score,
        note=run.note,
        max_ms=limits.max_ms,
        front=request.front,
        point=request.point,
        fallback=request.fallback,
        float16_obstacle=request.float16_obstacle,
        source=request.source,
        precision=artifact.precision,
        estimated_ms=artifact.estimated_ms,
        float16_ms=artifact.float16_ms,
        recovery=recovery,
        failures=failures,
        is_faulty=bool(faults),
    ).save(out)
    return summary


def _accuracy_gate(request: ApplyGate, artifact: Artifact) -> AccuracyGate:
    evaluator = evaluator_for(request.data, request.scoring)
    _refuse_borrowed_state(evaluator.contract, TensorFile(request.run[OUTPUTS]))
    outputs = partial(evaluator.read, request.run[OUTPUTS], request.variant.tail)

    def has_equal_outputs() -> bool:
        pairs = zip(outputs(), evaluator.references(), strict=True)
        return are_equal(pairs, trust_whole_numbers=artifact.precision == "float32")

    comparison = Comparison(
        floats=evaluator.baseline(),
        ours=evaluator.examine(outputs),
        pictures=evaluator.pictures,
        is_labelled=bool(evaluator.labels),
        has_equal_outputs=has_equal_outputs,
        windows=evaluator.windows,
    )
    return AccuracyGate(comparison, limits=request.gate, doubt=Examined.read(request.examined).doubt)


def _refuse_borrowed_state(contract: Contract, outputs: TensorFile) -> None:
    """Refuses outputs that were made with the float model's state, in which a variant's errors cannot add up."""
    if contract.state_outputs and not outputs.has_own_state:
        raise BuildError(
            f"This target does not carry state ({abbreviate(contract.state_outputs)}) when it runs a model, "
            "so its outputs say nothing of a stream.",
            "Validate it on a board, under [devices]. Or have the target's plugin use `run_on_host` or `Carrier`.",
        )


def _diagnosis(recovery: Recovery | None) -> Iterator[str]:
    """Yields what recovery knows of where accuracy was lost, and what to try next."""
    if recovery is None:
        return
    if recovery.not_learned:
        yield f"Recovery could not learn: {recovery.not_learned}."
    if recovery.worst_layers:
        yield f"The int8 layers that lose most: {abbreviate(recovery.worst_layers, 5)}."
    if recovery.collapsed_channels:
        yield f"Output channels that int8 flattens to one value: {abbreviate(recovery.collapsed_channels)}."
        yield "Next: `cut` the model before the node that gives them one scale with larger values."
    elif recovery.is_good:
        yield "Next: it did well on calibration samples held apart, so calibrate on some more like the validation set."
    elif recovery.float_budget:
        yield "Next: calibrate on more samples, or name those layers in `float_layers`."
    else:
        yield "Next: calibrate on more samples."


def _unmeasured(note: str) -> str:
    return (
        f"Its accuracy is unmeasured, so it is not released.\n{note}\n"
        "To release it all the same, set `allow_unmeasured = true` in the model's `gate` table."
    )


def _faults_of_the_file(artifact: Artifact, limits: Limits, source: SourceTraits, *, on_device: bool) -> Iterator[str]:
    """Yields what is wrong with how the file was built, or with where its layers run."""
    if artifact.unrunnable and not on_device:
        yield artifact.unrunnable
    if artifact.miscompiled:
        yield artifact.miscompiled
    if is_quantized(artifact.precision) and artifact.float_mac_share > limits.max_float_share:
        cure = "Leave fewer layers in float, or raise it."
        if source.quantized:
            cure = "The source came quantized, and only in part. Name the float model as `source`, or raise it."
        yield (
            f"{artifact.float_mac_share:.0%} of the multiply-adds are in float, "
            f"and `max_float_share` is {limits.max_float_share:g}.\n{cure}"
        )
    share = artifact.accelerated_mac_share
    if share is not None and share < limits.min_accelerated_share:
        yield (
            f"Only {share:.0%} of the multiply-adds run on the accelerator, and "
            f"`min_accelerated_share` is {limits.min_accelerated_share:g}. "
            f"On the CPU: {abbreviate(artifact.cpu_layers or ())}.\nReplace those operators, or lower it."
        )
    if limits.max_ms is not None:
        yield from _faults_of_its_time(artifact, limits.max_ms)


def _faults_of_its_time(artifact: Artifact, max_ms: float) -> Iterator[str]:
    if artifact.estimated_ms is None:
        yield (
            "Nothing estimates this variant's time, so `max_ms` cannot be checked.\n"
            "Remove it, or make it a table that names only other variants, such as `max_ms = { rk3588 = 10 }`."
        )
    elif artifact.estimated_ms > max_ms:
        enough = math.ceil(artifact.estimated_ms * 100) / 100
        smaller = "a smaller input" if artifact.precision == "int8" else "int8, a smaller input"
        yield (
            f"It takes an estimated {enough:g} ms, and `max_ms` is {max_ms:g}.\n"
            f"That is an estimate, which no board has measured. To pass, raise `max_ms` to {enough:g}, "
            f"or use {smaller} or a smaller model."
        )
