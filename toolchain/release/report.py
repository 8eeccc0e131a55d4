"""report.json: the current result of every variant that has one."""

import json
from collections.abc import Mapping
from dataclasses import replace

from toolchain.engine.graph import Node, lineage
from toolchain.engine.scheduling.build import Build
from toolchain.records.artifact import Artifact
from toolchain.records.report import Report, VariantResult
from toolchain.records.score import Score, Validation
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts
from toolchain.release.pipelines import PipelineCandidate


def results_of(build: Build, plan: ReleaseNodes) -> list[VariantResult]:
    pipelines = {each: _pipeline_result(build, each) for each in plan.pipelines}
    results = []
    for candidate in plan.candidates:
        if result := _result(build, candidate):
            warnings = build.staleness.warnings_of(plan.grounds[candidate.gate])
            results.append(replace(result, warnings=warnings, held_back_by=_holding_back(candidate, result, pipelines)))
    return [*results, *filter(None, pipelines.values())]


def render(facts: Facts) -> str:
    report = Report.of(results=facts.results, status=facts.verdict.lower(), problems=facts.problems)
    return json.dumps(report.to_json(), indent=2) + "\n"


def _result(build: Build, candidate: ReleaseCandidate) -> VariantResult | None:
    """Asks the store, not the last report, so a figure lasts exactly as long as its inputs do."""
    variant = candidate.variant
    entry = VariantResult(model=candidate.model, target=candidate.target, variant=variant.name, status="skipped")
    if result := _scored(entry, build, candidate.gate, variant.compiled):
        return result

    failed = next((node for node in lineage([candidate.goal]) if build.failure_of(node)), None)
    if not (failed or candidate.skipped):
        return None
    if result := _scored(entry, build, candidate.uncompiled_gate, variant.uncompiled):
        entry = replace(result, status="skipped", uncompiled=True)
    entry = replace(entry, files=entry.files or _files(build, variant.compiled), reason=candidate.skipped)
    return _failed_before_the_gate(entry, build, failed) if failed else entry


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
    if failed := next((node for node in lineage(candidate.gate.upstream) if build.failure_of(node)), None):
        return _failed_before_the_gate(entry, build, failed)
    if judged := build.staleness.forecast(candidate.gate).result:
        score = Score.load(judged.files)
        figures = {name: getattr(score, name) for name in Validation.field_types()}
        reason = score.failures[0].splitlines()[0] if score.failures else None
        return replace(entry, **figures, status=score.status, reason=reason, warnings=list(judged.warnings))
    return _failed_before_the_gate(entry, build, candidate.gate) if build.failure_of(candidate.gate) else None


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


def _scored(entry: VariantResult, build: Build, gate: Node | None, built: Node | None) -> VariantResult | None:
    if gate is None or built is None:
        return None
    scored, compiled = (build.staleness.forecast(node).result for node in (gate, built))
    if scored is None or compiled is None:
        return None
    score = Score.load(scored.files)
    reason = score.failures[0].splitlines()[0] if score.failures else None
    artifact = Artifact.load(compiled.files)
    return VariantResult.of(entry, score, artifact, status=score.status, files=_files(build, built), reason=reason)


def _files(build: Build, built: Node) -> list[str]:
    if (compiled := build.staleness.forecast(built).result) is None:
        return []
    damaged = build.artifacts.damaged(built, compiled)
    return [name for name in build.artifacts.published(built, compiled) if name not in damaged]
