"""report.json: the current result of every variant that has one."""

import json
from typing import Any

from toolchain.engine.build import Build
from toolchain.engine.graph import Node, lineage
from toolchain.release.candidate import Candidate
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts

SCHEMA = 1
PLACEMENT = (
    *("precision", "float_mac_share", "accelerated_mac_share", "layers", "cpu_layers", "float_layers"),
    *("estimates", "compilation"),
)
UNMEASURED = dict.fromkeys(("evidence", "samples", "metric", "reference", "value", "float_mac_share"))


def results_of(build: Build, plan: ReleaseNodes) -> list[dict[str, Any]]:
    return [
        result | {"warnings": build.survey.warnings_of(plan.grounds[candidate.gate])}
        for candidate in plan.candidates
        if (result := _result(build, candidate))
    ]


def render(facts: Facts) -> str:
    report = {"schema": SCHEMA, "results": facts.results, "status": facts.verdict.lower(), "problems": facts.problems}
    return json.dumps(report, indent=2) + "\n"


def _result(build: Build, candidate: Candidate) -> dict[str, Any] | None:
    """Asks the store, not the last report, so a figure lasts exactly as long as its inputs do."""
    entry: dict[str, Any] = {
        "model": candidate.model,
        "target": candidate.target,
        "variant": candidate.variant.name,
    }
    if figures := _figures(build, candidate.gate, candidate.variant.compiled):
        status = "unmeasured" if figures["value"] is None else "failed" if "reason" in figures else "passed"
        return entry | {"status": status, **figures}

    failures = (f"{node.name}: {why}" for node in lineage([candidate.goal]) if (why := build.failure_of(node)))
    if failure := next(failures, None):
        status, reason = "failed", failure.splitlines()[0]
    elif candidate.skipped:
        status, reason = "skipped", candidate.skipped
    else:
        return None
    if rehearsed := _figures(build, candidate.rehearsal, candidate.variant.rehearsal):
        rehearsed["uncompiled"] = True
    files = rehearsed.get("files") or _files(build, candidate.variant.compiled)
    return entry | {"status": status, **UNMEASURED, **rehearsed, "files": files, "reason": reason}


def _figures(build: Build, gate: Node | None, built: Node | None) -> dict[str, Any]:
    if gate is None or built is None:
        return {}
    scored, compiled = (build.survey.forecast(node).result for node in (gate, built))
    if scored is None or compiled is None:
        return {}
    figures: dict[str, Any] = scored.json("score.json")
    objections, artifact = figures.pop("objections"), compiled.json("artifact.json")
    figures |= {key: artifact[key] for key in PLACEMENT if key in artifact}
    figures["files"] = _files(build, built)
    return figures | ({"reason": objections[0].splitlines()[0]} if objections else {})


def _files(build: Build, built: Node) -> list[str]:
    if (compiled := build.survey.forecast(built).result) is None:
        return []
    damaged = build.view.damaged(built, compiled)
    return [name for name in build.view.published(built, compiled) if name not in damaged]
