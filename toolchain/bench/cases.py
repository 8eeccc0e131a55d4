"""One step of timing: which files, where, and how."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from toolchain.bench.requests import TimeCase
from toolchain.bench.setups import Setup, task_word
from toolchain.config.bench import Bench
from toolchain.devices.nodes import Device
from toolchain.engine.files import display_path
from toolchain.engine.graph import DIST, Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact
from toolchain.records.files import SAMPLES


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    """Describes one timing. `setups`, `compiled` and `devices` have one item for each model."""

    setups: tuple[Setup, ...]
    compiled: tuple[Node, ...]
    devices: tuple[Device, ...]
    modes: tuple[str, ...]
    batch: int = 1
    threads: int | None = None
    repetitions: int | None = None  # in place of the project's
    sharing: str | None = None  # the experiment's name
    label: str = ""

    @property
    def task(self) -> TaskId:
        first = self.setups[0]
        if self.sharing:
            start: tuple[str, ...] = ("sharing", self.sharing, first.variant.name)
            words = [self.modes[0]]
        else:
            start = (*first.path, self.devices[0].name)
            words = [f"batch={self.batch}"]
        if self.threads:
            words.append(f"threads={self.threads}")
        return TaskId("bench", *start, task_word(" ".join([*words, self.label])))


def add_timing(graph: Graph, case: Case, settings: Bench, history: Path, run: str) -> Node:
    """Adds the node that times a case. `run` is the id of this run in the history."""
    folders = [f"model-{at}" for at in range(len(case.setups))]
    first = case.setups[0]
    device = case.devices[0]
    samples = {at: each.variant.subject.validation.samples for at, each in zip(folders, case.setups, strict=True)}

    @graph.node(case.task, compiled=dict(zip(folders, case.compiled, strict=True)), samples=samples)
    def timed(compiled: Mapping[str, Result], samples: Mapping[str, Result]) -> Step:
        _check_writable(history)
        files = {f"{at}/{name}": path for at, each in compiled.items() for name, path in each.under(DIST).items()}
        job = device.job(first.target, ["machine", "timing"], files)
        request = TimeCase(
            device=job.device,
            agent=job.agent,
            files=job.files,
            artifacts={at: each[Artifact.FILE] for at, each in compiled.items()},
            samples={at: each[SAMPLES] for at, each in samples.items()},
            units=[each.unit for each in case.devices],
            batch=case.batch,
            modes=list(case.modes),
            warmup=settings.warmup,
            repetitions=case.repetitions or settings.repetitions,
            rounds=settings.rounds,
            threads=case.threads,
            optional=first.options is None,  # the float model
            run=run,
        )
        return device.step(request, first.target, alone=True)

    return timed


def _check_writable(history: Path) -> None:
    """Refuses a history that cannot be written now, and not after an hour of timing."""
    nearest = next(each for each in (history, *history.parents) if each.exists())
    is_right_kind = not nearest.is_dir() if nearest == history else nearest.is_dir()
    if not is_right_kind or not os.access(nearest, os.W_OK):
        raise BuildError(f"The history {display_path(history)} cannot be written.", "Set `history` under [bench].")
