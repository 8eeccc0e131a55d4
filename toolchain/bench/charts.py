"""Accuracy against latency, from the history, with the Pareto front."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from toolchain.bench import history
from toolchain.bench.datasets import labels_differ, same_samples
from toolchain.records.bench import BenchRun, Timed, TimedAccuracy

Scored = tuple[BenchRun, Timed, TimedAccuracy]
RUNS = 200  # the latest that are charted. Every build reads them, and a long history must not slow it


@dataclass(frozen=True, kw_only=True)
class Point:
    model: str
    variant: str
    device: str
    label: str
    median_ms: float
    p90_ms: float
    accuracy: float
    evidence: str  # of the accuracy
    run: str
    time: str
    on_front: bool


@dataclass(frozen=True, kw_only=True)
class Chart:
    """Points whose accuracies can be compared, fastest first."""

    metric: str
    unit: str | None
    dataset: str
    points: list[Point]


def charts(path: Path) -> list[Chart]:
    """Charts the latest synchronous timing at batch 1 of every case."""
    latest: dict[object, Scored] = {}
    for run in history.read(path, last=RUNS):
        for entry in run.timed:
            if entry.accuracy and (entry.mode, entry.batch) == ("sync", 1):
                latest.pop(entry.identity, None)  # so that the newest comes last
                latest[entry.identity] = run, entry, entry.accuracy
    groups: defaultdict[tuple[str, str], list[Scored]] = defaultdict(list)
    for run, entry, score in latest.values():
        # Agreement with its own float model says nothing of one model against another.
        dataset = score.dataset if score.labelled else f"{score.dataset}, for {entry.model}"
        groups[score.metric, dataset].append((run, entry, score))
    return [_chart(group, dataset) for (_, dataset), group in sorted(groups.items())]


def _chart(group: list[Scored], dataset: str) -> Chart:
    _, _, latest = group[-1]
    return Chart(metric=latest.metric, unit=latest.unit, dataset=dataset, points=_points(group))


def _points(group: list[Scored]) -> list[Point]:
    """Returns the points of the timings that are known to have been scored on the latest state of the dataset."""
    _, _, latest = group[-1]
    current = [
        (run, entry, score)
        for run, entry, score in group
        if same_samples(score, latest) and not labels_differ(score, latest)
    ]
    places = {(entry.median_ms, score.value) for _, entry, score in current}
    points = []
    for run, entry, score in current:
        ms = entry.median_ms
        threads = f"threads={entry.threads}" if entry.threads else ""
        others = places - {(ms, score.value)}
        beaten = any(other_ms <= ms and other_value >= score.value for other_ms, other_value in others)
        label = " ".join(filter(None, (entry.model, entry.variant, entry.setup, threads, "on", entry.device)))
        point = Point(
            model=entry.model,
            variant=entry.variant,
            device=entry.device or "",
            label=label,
            median_ms=ms,
            p90_ms=entry.p90_ms,
            accuracy=score.value,
            evidence=score.evidence,
            run=run.id,
            time=run.time,
            on_front=not beaten,
        )
        points.append(point)
    return sorted(points, key=lambda point: (point.median_ms, -point.accuracy))
