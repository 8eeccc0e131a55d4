"""Accuracy against latency, from the history, with the Pareto front."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain.bench import history
from toolchain.bench.history import Entry, Run

RUNS = 200  # every build reads them, so the history may grow without slowing it


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Chart:
    """Points whose accuracies can be compared, fastest first."""

    metric: str
    dataset: str
    points: list[Point]


def charts(path: Path) -> list[Chart]:
    """The latest synchronous timing at batch 1 of every case."""
    latest: dict[tuple[Any, ...], tuple[Run, Entry]] = {}
    for run in history.read(path, last=RUNS):
        for entry in run["entries"]:
            if entry["status"] == "measured" and entry["accuracy"] and (entry["mode"], entry["batch"]) == ("sync", 1):
                latest.pop(history.identity(entry), None)  # so that the newest comes last
                latest[history.identity(entry)] = run, entry

    groups: defaultdict[tuple[str, str], list[tuple[Run, Entry]]] = defaultdict(list)
    for run, entry in latest.values():
        score = entry["accuracy"]
        # Agreement with its own float model says nothing of one model against another.
        dataset = score["dataset"] if score["labelled"] else f"{score['dataset']}, for {entry['model']}"
        groups[score["metric"], dataset].append((run, entry))
    return [Chart(*title, _points(group)) for title, group in sorted(groups.items())]


def _points(group: list[tuple[Run, Entry]]) -> list[Point]:
    """Without those that were scored on an older state of the dataset."""
    newest = group[-1][1]["accuracy"]["dataset_sha256"]
    current = [(run, entry) for run, entry in group if entry["accuracy"]["dataset_sha256"] == newest]
    places = {(entry["median_ms"], entry["accuracy"]["value"]) for _, entry in current}
    points = []
    for run, entry in current:
        ms, accuracy = entry["median_ms"], entry["accuracy"]["value"]
        beaten = any(other[0] <= ms and other[1] >= accuracy for other in places - {(ms, accuracy)})
        threads = f"threads={entry['threads']}" if entry["threads"] else ""
        label = " ".join(
            filter(None, (entry["model"], entry["variant"], entry["setup"], threads, "on", entry["device"]))
        )
        names = entry["model"], entry["variant"], entry["device"], label
        figures = ms, entry["p90_ms"], accuracy, entry["accuracy"]["evidence"]
        points.append(Point(*names, *figures, run["id"], run["time"], not beaten))
    return sorted(points, key=lambda point: (point.median_ms, -point.accuracy))
