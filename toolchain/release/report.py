"""report.json: the current result of every variant that has one."""

from typing import Any

from toolchain.engine.build import Build
from toolchain.engine.files import write_json
from toolchain.engine.graph import Node, lineage
from toolchain.release.candidate import Candidate

SCHEMA = 1
PLACEMENT = ("precision", "float_mac_share", "accelerated_mac_share", "layers", "cpu_layers", "float_layers")
UNMEASURED = dict.fromkeys(("evidence", "samples", "metric", "reference", "value", "float_mac_share"))


def write_report(build: Build, candidates: list[Candidate]) -> list[dict[str, Any]]:
    results = [result for candidate in candidates if (result := _result(build, candidate))]
    write_json(build.view.folder / "report.json", {"schema": SCHEMA, "results": results})
    return results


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

    # A missing compiler excuses an optional variant, but not the steps before it.
    last = (candidate.rehearsal or candidate.variant.model) if candidate.skipped else candidate.gate
    records = (build.records.get(node) for node in lineage([last]))
    if failure := next((each for each in records if each and each.status == "failed"), None):
        status, reason = "failed", f"{failure.task}: {failure.reason.splitlines()[0]}"
    elif candidate.skipped:
        status, reason = "skipped", candidate.skipped
    else:
        return None
    if rehearsed := _figures(build, candidate.rehearsal, candidate.variant.rehearsal):
        rehearsed["uncompiled"] = True
    return entry | {"status": status, **UNMEASURED, "files": [], **rehearsed, "reason": reason}


def _figures(build: Build, gate: Node | None, built: Node | None) -> dict[str, Any]:
    if gate is None or built is None:
        return {}
    scored, compiled = (build.survey.forecast(node).result for node in (gate, built))
    if scored is None or compiled is None:
        return {}
    figures: dict[str, Any] = scored.json("score.json")
    objections, artifact = figures.pop("objections"), compiled.json("artifact.json")
    damaged = build.view.damaged(built, compiled)
    figures |= {key: artifact[key] for key in PLACEMENT if key in artifact}
    figures["files"] = [name for name in build.view.published(built, compiled) if name not in damaged]
    return figures | ({"reason": objections[0].splitlines()[0]} if objections else {})
