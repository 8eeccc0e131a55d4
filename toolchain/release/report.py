"""report.json: the current result of every variant that has one."""

from typing import Any

from toolchain.engine.build import Build
from toolchain.engine.files import write_json
from toolchain.engine.graph import lineage
from toolchain.release.nodes import Candidate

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
    if candidate.skipped:
        return entry | {"status": "skipped", **UNMEASURED, "files": [], "reason": candidate.skipped}

    scored, compiled = (build.survey.forecast(node).result for node in (candidate.gate, candidate.variant.compiled))
    if scored and compiled:
        score, artifact = scored.json("score.json"), compiled.json("artifact.json")
        objections = score.pop("objections")
        entry |= {
            "status": "failed" if objections else "passed",
            "evidence": candidate.variant.evidence,
            **score,
        }
        entry |= {key: artifact[key] for key in PLACEMENT if key in artifact}
        published = build.view.published(candidate.variant.compiled, compiled)
        damaged = build.view.damaged(candidate.variant.compiled, compiled)
        entry["files"] = [name for name in published if name not in damaged]
        return entry | ({"reason": objections[0].splitlines()[0]} if objections else {})

    records = (build.records.get(node) for node in lineage([candidate.gate]))
    failure = next((record for record in records if record and record.status == "failed"), None)
    if failure is None:
        return None
    return entry | {
        "status": "failed",
        **UNMEASURED,
        "files": [],
        "reason": f"{failure.task}: {failure.reason.splitlines()[0]}",
    }
