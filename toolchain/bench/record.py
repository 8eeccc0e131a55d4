"""What a build has timed, or failed to, as a run for the history."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from toolchain.bench.cases import Case
from toolchain.bench.figures import rounded
from toolchain.bench.history import Entry, Run, append
from toolchain.bench.nodes import Benchmarks
from toolchain.bench.setups import Setup
from toolchain.engine.build import Build
from toolchain.engine.environments import Environment
from toolchain.engine.files import shown
from toolchain.engine.graph import DIST, Node, Step, lineage
from toolchain.targets.onnx.target import FLOAT
from toolchain.version import VERSION


def record_run(benchmarks: Benchmarks, build: Build, tags: str, interrupted: bool) -> tuple[Run, str] | None:
    """The run, and a sentence on where it went. None for a build that was asked to time nothing."""
    if (run := _run_of(benchmarks, build, filter(None, map(str.strip, tags.split(","))), interrupted)) is None:
        return None
    history = benchmarks.project.history
    try:
        append(history, run)
    except OSError as error:
        rescue = build.view.folder / f"bench-{run['id']}.jsonl"
        append(rescue, run)
        return run, f"{shown(history)}: {error.strerror}. The run is in {shown(rescue)}: append it to the history."
    return run, f"Run {run['id']} is in {shown(history)}."


def _run_of(benchmarks: Benchmarks, build: Build, tags: Iterable[str], interrupted: bool) -> Run | None:
    tried = {node: case for node, case in benchmarks.cases.items() if node in build.records}
    whole = bool(tried) and len(tried) == len(benchmarks.cases)
    entries = [entry for node, case in tried.items() for entry in _entries(build, node, case)]
    entries += [
        _named(setup) | {"status": "skipped", "reason": reason}
        for node, (setup, reason) in benchmarks.untimed.items()
        if whole or node in build.records
    ]
    if not entries:
        return None
    _add_float_ratios(entries)
    project = benchmarks.project
    return {
        "id": benchmarks.run,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "tags": list(dict.fromkeys([*project.bench.tags, *tags])),
        "interrupted": interrupted,
        "project": project.info.model_dump(include={"name", "version"}),
        "commit": _commit(project.root),
        "edgekiln": VERSION,
        "settings": project.bench.model_dump(include={"rounds", "warmup", "repetitions"}),
        "entries": entries,
    }


def _named(setup: Setup) -> Entry:
    return {"model": setup.model, "target": setup.target, "variant": setup.variant.name, "setup": setup.label}


def _entries(build: Build, node: Node, case: Case) -> Iterator[Entry]:
    starts = [_start(build, case, position) for position in range(len(case.setups))]
    if (result := build.survey.forecast(node).result) is None:
        records = (build.records[each] for each in lineage([node]) if each in build.records)
        failure = next((each for each in records if each.status == "failed"), build.records[node])
        reason = failure.reason if failure.task == node.name else f"{failure.task}: {failure.reason}"
        yield from (start | {"status": "failed", "reason": reason} for start in starts)
    elif "skipped" in (outcome := result.json("timings.json")):
        yield from (start | {"status": "skipped", "reason": outcome["skipped"]} for start in starts)
    else:
        yield from (starts[each["position"]] | {"status": "measured", **each} for each in outcome["timings"])


def _start(build: Build, case: Case, position: int) -> Entry:
    """What is known of one of the case's models, whether or not it was timed."""
    setup, station = case.setups[position], case.stations[position]
    return _named(setup) | {
        "setup": case.label,
        "sharing": case.sharing,
        "position": position,
        "device": station.name,
        "address": station.device.place,
        "unit": station.device.unit,
        "batch": case.batch,
        "threads": case.threads,
        "mode": case.modes[0],
        "accuracy": _accuracy(build, setup),
        **_provenance(build, setup, case.compiled[position]),
    }


def _accuracy(build: Build, setup: Setup) -> dict[str, Any] | None:
    scored = build.survey.forecast(setup.score).result if setup.score else None
    if scored is None or (score := scored.json("score.json"))["value"] is None:
        return None
    subject = setup.variant.subject
    exam = build.survey.forecast(subject.validation.exam).result
    assert exam is not None
    return {key: score[key] for key in ("metric", "value", "reference", "evidence", "samples")} | {
        "passed": not score["objections"] if setup.options else None,
        "dataset": subject.model.validation or subject.model.calibration,
        "dataset_sha256": build.view.digests.of(exam["index.json"]),
        "labelled": "labels.json" in exam.files,
    }


def _provenance(build: Build, setup: Setup, compiled: Node) -> Entry:
    """The files that were timed, and what made them."""
    known: Entry = {"options": setup.options.model_dump(mode="json") if setup.options else {}}
    if (result := build.survey.forecast(compiled).result) is None:
        return known
    tools = {}
    for step in (build.survey.forecast(node).work for node in lineage([compiled])):
        if isinstance(step, Step) and step.environment.lock:
            tools[step.environment.name] = _versions(step.environment)
        if isinstance(step, Step) and step.tool:
            tools[step.tool.program] = {"version": step.tool.version}
    artifact = result.json("artifact.json")
    return known | {
        "precision": artifact.get("precision"),
        "files": {name: build.view.digests.of(path) for name, path in result.under(DIST).items()},
        "built_for": artifact.get("runtime"),
        "toolchains": tools,
    }


def _versions(environment: Environment) -> dict[str, str]:
    """The digest of all its packages, and the versions of those that it pins on purpose."""
    wishes = environment.lock.with_suffix(".in") if environment.lock and not environment.own_python else None
    pins = re.findall(r"^([\w.-]+)==([^\s;]+)", wishes.read_text(), re.M) if wishes and wishes.exists() else []
    return {"packages": environment.identity[:12], **dict(pins)}


def _add_float_ratios(entries: list[Entry]) -> None:
    def place(entry: Entry) -> tuple[Any, ...]:
        return tuple(entry[key] for key in ("model", "device", "batch", "threads", "mode"))

    measured = [each for each in entries if each["status"] == "measured"]
    floats = {place(each): each["median_ms"] for each in measured if each["variant"] == FLOAT}
    for each in measured:
        each["float_ratio"] = rounded(each["median_ms"] / floats[place(each)]) if place(each) in floats else None


def _commit(root: Path) -> str | None:
    try:
        asked = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=root, capture_output=True, text=True)
    except OSError:
        return None
    return asked.stdout.strip() if asked.returncode == 0 else None
