"""A program that uses a pipeline of an unpacked bundle as its receiver would, and notes what passes between its stages.

It runs as a process of its own, without edgekiln: `python packed_pipeline_script.py BUNDLE TRIAL OBSERVATIONS`.
"""

from __future__ import annotations

import importlib
import pickle
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from toolchain.board.answers import Answer
    from toolchain.board.arrays import Array
    from toolchain.board.frames import Frame


class Case(TypedDict):
    """One validation picture, as the gate saw it."""

    file: str
    crop: tuple[int, int, int, int] | None
    answers: dict[str, list[list[Answer]]]  # by stage: its own, for each image that it was given


class Trial(TypedDict):
    pipeline: str
    runs: bool  # its runtime works here
    cases: list[Case]


class Observation(TypedDict):
    images: dict[str, list[Array]]  # by stage: what it was given, in RGB
    answers: list[Answer]  # where each stage answers as it did in the gate
    own_answers: list[Answer] | None  # where the stages really run


class Recorded:
    """A stand-in for a stage's model. It prepares what it is given, and answers as the stage did in the gate."""

    def __init__(self, model: Any, answers: Sequence[list[Answer]]) -> None:
        self.images: list[Array] = []
        self._model = model
        self._answers = iter(answers)

    def read(self, frame: Frame) -> Any:
        self.images.append(frame.rgb())
        return self._model.read(frame)

    def prepare(self, read: Any) -> Any:
        return self._model.prepare(read)

    def infer(self, job: Any) -> None:
        return None

    def infer_all(self, jobs: Sequence[Any]) -> list[None]:
        return [None for _ in jobs]

    def finish(self, job: Any, outputs: None, min_score: float) -> list[Answer]:
        return next(self._answers, [])


def observed(trial: Trial) -> list[Observation]:
    class Predictor(importlib.import_module("predict").Predictor):  # type: ignore[misc]
        def _open_network(self, folder: Path, entry: dict[str, Any], unit: str | None) -> Any:
            return super()._open_network(folder, entry, unit) if trial["runs"] else None

    predictor = Predictor(trial["pipeline"])
    observations = [_observed(predictor.stages, case, runs=trial["runs"]) for case in trial["cases"]]
    if trial["runs"]:
        predictor.close()
    return observations


def _observed(pipeline: Any, case: Case, *, runs: bool) -> Observation:
    frame = pipeline.read(case["file"])
    if case["crop"]:
        left, top, right, bottom = case["crop"]
        frame = frame._replace(pixels=frame.pixels[top:bottom, left:right])

    def answers() -> Any:
        job = pipeline.prepare(frame)
        return pipeline.finish(job, pipeline.infer(job))

    own_answers = answers() if runs else None
    models = pipeline.models
    pipeline.models = {stage: Recorded(model, case["answers"][stage]) for stage, model in models.items()}
    recorded = answers()
    images = {stage: each.images for stage, each in pipeline.models.items()}
    pipeline.models = models
    return Observation(images=images, answers=recorded, own_answers=own_answers)


def main(bundle: Path, trial: Path, observations: Path) -> None:
    """Writes the observations, or else the error."""
    sys.path.insert(0, str(bundle))
    result: list[Observation] | str
    try:
        result = observed(pickle.loads(trial.read_bytes()))
    except Exception as error:  # users' and vendors' errors share no base class
        traceback.print_exc()
        result = f"{type(error).__name__}: {error}".replace(f"{bundle}/", "")
    observations.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
