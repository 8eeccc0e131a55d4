"""Records what a build has timed, or failed to, as a run in the history."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Literal

from toolchain.bench.cases import Case
from toolchain.bench.datasets import labels_sha256, samples_sha256
from toolchain.bench.figures import rounded
from toolchain.bench.history import append
from toolchain.bench.nodes import Benchmarks
from toolchain.bench.rates import write_rates
from toolchain.bench.setups import Setup
from toolchain.engine.environments import Environment
from toolchain.engine.files import display_path
from toolchain.engine.graph import DIST, Node, Step, lineage
from toolchain.engine.scheduling.build import Build
from toolchain.engine.scheduling.machines import tool_version
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact
from toolchain.records.bench import BenchCase, BenchRun, Figures, Timed, TimedAccuracy, Timings, Untimed
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.inherited import inherited
from toolchain.records.score import Score
from toolchain.targets.base import FLOAT
from toolchain.version import VERSION


def record_run(benchmarks: Benchmarks, build: Build, tags: str, interrupted: bool) -> tuple[BenchRun, str] | None:
    """Appends the run to the history, and returns it with a sentence on where it went.

    Returns None for a build that was asked to time nothing.
    """
    given_tags = [tag.strip() for tag in tags.split(",") if tag.strip()]
    run = _run_of(benchmarks, build, given_tags, interrupted)
    if run is None:
        return None
    history = benchmarks.project.history
    try:
        append(history, run)
    except OSError as error:
        rescue = build.artifacts.folder / f"bench-{run.id}.jsonl"
        append(rescue, run)
        problem = f"{display_path(history)}: {error.strerror}."
        return run, f"{problem} The run is in {display_path(rescue)}: append it to the history."
    sentences = [f"Run {run.id} is in {display_path(history)}.", *write_rates(run, build.reports)]
    return run, " ".join(sentences)


def _run_of(benchmarks: Benchmarks, build: Build, tags: Iterable[str], interrupted: bool) -> BenchRun | None:
    tried = {node: case for node, case in benchmarks.cases.items() if node in build.records}
    tried_all = bool(tried) and len(tried) == len(benchmarks.cases)
    entries = [entry for node, case in tried.items() for entry in _entries(build, node, case)]
    entries += [
        _untimed(_named(setup), "skipped", reason)
        for node, (setup, reason) in benchmarks.untimed.items()
        if tried_all or node in build.records
    ]
    if not entries:
        return None
    project = benchmarks.project
    return BenchRun(
        id=benchmarks.run,
        time=datetime.now(UTC).isoformat(timespec="milliseconds"),
        tags=list(dict.fromkeys([*project.bench.tags, *tags])),
        interrupted=interrupted,
        project=project.info.model_dump(include={"name", "version"}),
        commit=_commit(project.root),
        edgekiln=VERSION,
        settings=project.bench.model_dump(include={"rounds", "warmup", "repetitions"}),
        entries=_with_float_ratios(entries),
    )


def _named(setup: Setup) -> BenchCase:
    return BenchCase(model=setup.model, target=setup.target, variant=setup.variant.name, setup=setup.label)


def _entries(build: Build, node: Node, case: Case) -> Iterator[Untimed | Timed]:
    """Yields the history's entries for one case: its timings, or why each of its models has none."""
    described = [_describe(build, case, position) for position in range(len(case.setups))]
    if (result := build.staleness.forecast(node).result) is None:
        records = (build.records[each] for each in lineage([node]) if each in build.records)
        failure = next((each for each in records if each.status == "failed"), build.records[node])
        reason = failure.reason if failure.task == node.name else f"{failure.task}: {failure.reason}"
        yield from (_untimed(each, "failed", reason) for each in described)
    elif (outcome := Timings.load(result.files)).skipped:
        yield from (_untimed(each, "skipped", outcome.skipped) for each in described)
    else:
        yield from (_timed(described[each.position or 0], each) for each in outcome.timings)


def _untimed(case: BenchCase, status: Literal["failed", "skipped"], reason: str) -> Untimed:
    return Untimed(**inherited(case, BenchCase), status=status, reason=reason)


def _timed(case: BenchCase, figures: Figures) -> Timed:
    return Timed(**inherited(case, BenchCase) | inherited(figures, Figures))


def _describe(build: Build, case: Case, position: int) -> BenchCase:
    """Describes one of the case's models, whether or not it was timed."""
    setup = case.setups[position]
    device = case.devices[position]
    known = replace(
        _named(setup),
        setup=case.label,
        sharing=case.sharing,
        position=position,
        device=device.name,
        address=device.settings.place,
        unit=device.settings.unit,
        batch=case.batch,
        threads=case.threads,
        mode=case.modes[0],
        accuracy=_accuracy(build, setup),
        options=setup.options.model_dump(mode="json") if setup.options else {},
    )
    with suppress(BuildError):  # the timing's own failure tells of an artifact that is not valid
        return _with_provenance(known, build, case.compiled[position])
    return known


def _accuracy(build: Build, setup: Setup) -> TimedAccuracy | None:
    subject = setup.variant.subject
    scored = build.staleness.forecast(setup.score).result if setup.score else None
    data = build.staleness.forecast(subject.validation.files).result
    if scored is None or data is None:
        return None
    score = Score.load(scored.files)
    if score.value is None or score.metric is None or score.evidence is None:
        return None
    index = DatasetIndex.load(data.files)
    labels = Labels.find(data.files)
    return TimedAccuracy(
        metric=score.metric,
        value=score.value,
        evidence=score.evidence,
        unit=score.unit,
        reference=score.reference,
        samples=score.samples,
        passed=not score.failures if setup.options else None,
        dataset=subject.parts["validation"].data.name,
        dataset_sha256=samples_sha256(index),
        dataset_digest="content",
        labelled=labels is not None,
        labels_sha256=labels_sha256(index, labels) if labels else None,
    )


def _with_provenance(known: BenchCase, build: Build, compiled: Node) -> BenchCase:
    """Adds to a case the files that were timed, and what made them."""
    if (result := build.staleness.forecast(compiled).result) is None:
        return known
    tools = {}
    for step in (build.staleness.forecast(node).work for node in lineage([compiled])):
        if isinstance(step, Step) and step.environment.lock:
            tools[step.environment.name] = _versions(step.environment)
        if isinstance(step, Step) and step.tool:
            tools[step.tool.program] = {"version": tool_version(step.tool)}
    artifact = Artifact.load(result.files)
    files = {name: build.artifacts.hashes.of(path) for name, path in result.under(DIST).items()}
    return replace(
        known,
        precision=artifact.precision,
        files=files,
        built_for=artifact.runtime.to_json(),
        toolchains=tools,
    )


def _versions(environment: Environment) -> dict[str, str]:
    """Returns a hash of all an environment's packages, and the versions of those that it pins on purpose."""
    versions = {"packages": environment.identity[:12]}
    if environment.lock and not environment.own_python:
        requirements = environment.lock.with_suffix(".in")
        if requirements.exists():
            versions.update(re.findall(r"^([\w.-]+)==([^\s;]+)", requirements.read_text(), re.MULTILINE))
    return versions


def _with_float_ratios(entries: list[Untimed | Timed]) -> list[Untimed | Timed]:
    """Adds to each timing its ratio to that of the float model, where that was timed in the same way."""
    place = attrgetter("model", "device", "batch", "threads", "mode")
    floats = {place(each): each.median_ms for each in entries if isinstance(each, Timed) and each.variant == FLOAT}
    with_ratios = []
    for entry in entries:
        if isinstance(entry, Timed) and place(entry) in floats:
            entry = replace(entry, float_ratio=rounded(entry.median_ms / floats[place(entry)]))
        with_ratios.append(entry)
    return with_ratios


def _commit(root: Path) -> str | None:
    try:
        asked = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=root, capture_output=True, text=True)
    except OSError:
        return None
    return asked.stdout.strip() if asked.returncode == 0 else None
