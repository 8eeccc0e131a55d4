"""One step of timing: which files, where, and how."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain.bench.setups import Setup, task_word
from toolchain.config.bench import Bench
from toolchain.devices.nodes import Station
from toolchain.engine.files import shown
from toolchain.engine.graph import DIST, Graph, Node, Result, Step
from toolchain.errors import BuildError


@dataclass(frozen=True, eq=False)
class Case:
    """The three tuples have one item for each model."""

    setups: tuple[Setup, ...]
    compiled: tuple[Node, ...]
    stations: tuple[Station, ...]
    modes: tuple[str, ...]
    batch: int = 1
    threads: int | None = None
    repetitions: int | None = None  # in place of the project's
    sharing: str | None = None  # the experiment's name
    label: str = ""

    @property
    def task(self) -> str:
        first = self.setups[0]
        if self.sharing:
            start, words = f"sharing:{self.sharing}:{first.variant.name}", [self.modes[0]]
        else:
            start, words = f"{first.path}:{self.stations[0].name}", [f"batch={self.batch}"]
        words += [f"threads={self.threads}"] if self.threads else []
        return f"bench:{start}:{task_word(' '.join([*words, self.label]))}"


def add_timing(graph: Graph, case: Case, settings: Bench, history: Path, run: str) -> Node:
    samples = [each.variant.subject.validation.samples for each in case.setups]

    @graph.node(case.task, *case.compiled, *samples)
    def timed(*given: Result) -> Step:
        _check_writable(history)
        inputs: dict[str, Any] = {"files": {}, "artifacts": {}, "samples": {}}
        for number, (compiled, stored) in enumerate(zip(given, given[len(samples) :], strict=False)):
            folder = f"model-{number}"
            inputs["files"] |= {f"{folder}/{name}": path for name, path in compiled.under(DIST).items()}
            inputs["artifacts"][folder], inputs["samples"][folder] = compiled["artifact.json"], stored["samples.bin"]
        job = {
            "units": [each.unit for each in case.stations],
            "batch": case.batch,
            "modes": case.modes,
            "warmup": settings.warmup,
            "repetitions": case.repetitions or settings.repetitions,
        }
        first = case.setups[0]
        options = {"job": job, "rounds": settings.rounds, "threads": case.threads, "run": run}
        options["optional"] = first.options is None  # a board need not have onnxruntime for the float model
        worker = "toolchain.bench.worker:time_case"
        return case.stations[0].step(worker, first.target, ["machine", "timing"], inputs, options, alone=True)

    return timed


def _check_writable(history: Path) -> None:
    """Now, and not after an hour of timing."""
    nearest = next(each for each in (history, *history.parents) if each.exists())
    if nearest.is_dir() == (nearest == history) or not os.access(nearest, os.W_OK):
        raise BuildError(f"The history {shown(history)} cannot be written.", "Set `history` under [bench].")
