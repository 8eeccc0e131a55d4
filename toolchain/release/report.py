"""report.json: the current result of every variant that has one."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from toolchain.engine.graph import Node, lineage
from toolchain.engine.scheduling.build import Build
from toolchain.records.artifact import Artifact, ChipMapping
from toolchain.records.inherited import inherited
from toolchain.records.report import Report, VariantResult
from toolchain.records.score import Score, Validation
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts
from toolchain.release.pipelines import PipelineCandidate


def results_of(build: Build, plan: ReleaseNodes) -> list[VariantResult]:
    """Returns the result of each variant that has one, and then of each pipeline."""
    pipelines = {each: _pipeline_result(build, each) for each in plan.pipelines}
    results = []
    for candidate in plan.candidates:
        if result := _result(build, candidate):
            warnings = build.staleness.warnings_of(plan.grounds[candidate.gate])
            held_back_by = _holding_back(candidate, result, pipelines)
            results.append(replace(result, warnings=warnings, held_back_by=held_back_by))
    return results + [each for each in pipelines.values() if each]


def render(facts: Facts) -> str:
    """Returns the text of report.json."""
    report = Report(results=facts.results, status=facts.status, problems=facts.problems)
    return json.dumps(report.to_json(), indent=2) + "\n"


def _result(build: Build, candidate: ReleaseCandidate) -> VariantResult | None:
    """Asks the store, not the last report, so a figure lasts exactly as long as its inputs do."""
    variant = candidate.variant
    entry = VariantResult(model=candidate.model, target=candidate.target, variant=variant.name, status="skipped")
    if result := _scored(entry, build, gate=candidate.gate, built=variant.compiled):
        return result

    failed = _first_failure(build, lineage([candidate.goal]))
    if not (failed or candidate.skipped):
        return None
    if result := _scored(entry, build, gate=candidate.uncompiled_gate, built=variant.uncompiled):
        entry = replace(result, status="skipped", uncompiled=True)
    entry = replace(entry, files=entry.files or _files(build, variant.compiled), reason=candidate.skipped)
    if failed:
        return _failed_before_the_gate(entry, build, failed)
    return entry


def _first_failure(build: Build, nodes: Iterable[Node]) -> Node | None:
    return next((node for node in nodes if build.failure_of(node)), None)


def _pipeline_result(build: Build, candidate: PipelineCandidate) -> VariantResult | None:
    entry = VariantResult(
        model=candidate.name,
        target=candidate.target,
        variant=candidate.variant,
        status="skipped",
        stages=list(candidate.stages),
        reason=candidate.skipped,
    )
    if candidate.skipped:
        return entry
    if failed := _first_failure(build, lineage(candidate.gate.upstream)):
        return _failed_before_the_gate(entry, build, failed)
    if judged := build.staleness.forecast(candidate.gate).result:
        score = Score.load(judged.files)
        figures = inherited(score, Validation)
        return replace(entry, **figures, status=score.status, reason=_reason(score), warnings=list(judged.warnings))
    if build.failure_of(candidate.gate):
        return _failed_before_the_gate(entry, build, candidate.gate)
    return None


def _holding_back(
    stage: ReleaseCandidate, result: VariantResult, pipelines: Mapping[PipelineCandidate, VariantResult | None]
) -> list[str] | None:
    """Names a sound stage's pipelines if they have all failed, so that it is in no bundle."""
    own = [found for each, found in pipelines.items() if each.stages.get(stage.model) is stage]
    if result.has_failed or not own or not all(found and found.has_failed for found in own):
        return None
    return list(dict.fromkeys(found.model for found in own if found))


def _failed_before_the_gate(entry: VariantResult, build: Build, failed: Node) -> VariantResult:
    reason = f"{failed.name}: {build.failure_of(failed)}".splitlines()[0]
    return replace(entry, status="failed", reason=reason, failed_task=failed.name)


def _scored(entry: VariantResult, build: Build, *, gate: Node | None, built: Node | None) -> VariantResult | None:
    """Adds to an entry what its gate and its compiler found, if the store has both."""
    if gate is None or built is None:
        return None
    scored = build.staleness.forecast(gate).result
    compiled = build.staleness.forecast(built).result
    if scored is None or compiled is None:
        return None
    score = Score.load(scored.files)
    artifact = Artifact.load(compiled.files)
    return replace(
        entry,
        **inherited(score, Validation),
        **inherited(artifact, ChipMapping),
        status=score.status,
        recovery=score.recovery,
        precision=artifact.precision,
        float_mac_share=artifact.float_mac_share,
        files=_files(build, built),
        reason=_reason(score),
    )


def _reason(score: Score) -> str | None:
    """Returns the first line of a gate's first failure."""
    return score.failures[0].splitlines()[0] if score.failures else None


def _files(build: Build, built: Node) -> list[str]:
    """Lists the published files of a step that are as it made them."""
    compiled = build.staleness.forecast(built).result
    if compiled is None:
        return []
    damaged = build.artifacts.damaged(built, compiled)
    return [name for name in build.artifacts.published(built, compiled) if name not in damaged]
