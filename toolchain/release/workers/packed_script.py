"""A program that uses an unpacked bundle as its receiver would, and notes what passes through it.

It runs as a process of its own, without edgekiln: `python packed_script.py BUNDLE TRIALS OBSERVATIONS`.
"""

from __future__ import annotations

import importlib
import pickle
import sys
import traceback
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

if TYPE_CHECKING:
    from toolchain.board.answers import Answer
    from toolchain.board.arrays import Array, Tensors
    from toolchain.board.model import Job, Model
    from toolchain.board.state import Carrier

    Box = tuple[int, int, int, int]


class Step(TypedDict):
    """What gives one set of answers: a whole sample, or one window or frame of a recording."""

    fed: list[Tensors]  # for each run of the network, without any state
    outputs: list[Tensors] | None  # None where only the preprocessing is checked


class Case(TypedDict):
    """One validation sample, as the gate saw it."""

    title: str
    given: dict[str, Any] | None  # a file or a text, by the name of its front end. None where predict.py has none
    crops: dict[str, Box]  # the part of each image that the gate saw, unless that was all of it
    size: tuple[int, int] | None  # of a picture that was cut into pieces
    steps: list[Step]  # of a long recording, only the first ones
    is_whole: bool  # it has no further steps
    follows: bool  # it takes over the state of the case before


class Trial(TypedDict):
    entry: dict[str, Any]  # the model's, in the manifest
    predicts: bool  # through predict.py. Otherwise through `infer` of selftest.py
    runs: bool  # its runtime works here
    cases: list[Case]


class SeenStep(TypedDict, total=False):
    size: tuple[int, int]  # of the image
    image: Array  # in RGB, where the answer is made from it
    outputs: list[Tensors]  # of the runtime
    finals: list[Tensors]  # of the tail
    answers: list[Answer]


class Observation(TypedDict):
    fed: list[list[Tensors]] | None  # what predict.py made of the files: each run of each step
    steps: list[SeenStep]  # for the steps of the case that have outputs


def through_predict(trial: Trial) -> list[Observation]:
    """Observes predict.py. Its tail and decoder get the gate's outputs, so that no rounding hides a fault of theirs."""

    class Predictor(importlib.import_module("predict").Predictor):  # type: ignore[misc]
        def _open_network(self, folder: Path, entry: dict[str, Any], unit: str | None) -> Any:
            return super()._open_network(folder, entry, unit) if trial["runs"] else None

    model = Predictor(trial["entry"]["name"]).stages
    state = model.new_state()
    observations = [_observed(model, case, state, runs=trial["runs"]) for case in trial["cases"]]
    if trial["runs"]:
        model.close()
    return observations


def _observed(model: Model, case: Case, state: Carrier, *, runs: bool) -> Observation:
    own_jobs = None
    if case["given"] is not None:
        count = len(case["steps"]) + 1 if case["is_whole"] else len(case["steps"])  # so that one too many shows
        own_jobs = [model.prepare(each) for each in islice(_read_steps(model, case), count)]
    first = own_jobs[0] if own_jobs else _blank_job(model, case)

    if not case["follows"]:
        state.reset()
    names = [each["name"] for each in model.entry["outputs"]]
    steps = []
    for step in case["steps"]:
        if step["outputs"] is None:
            break
        job = first._replace(runs=step["fed"], is_truncated=False)  # the gate's answers have no such mark
        stored = [{name: each[name] for name in names} for each in step["outputs"]]
        seen = SeenStep(size=(job.width, job.height), answers=model.finish(job, stored))
        seen["finals"] = [_copied(model.tail(each)) for each in stored]
        if runs:
            seen["outputs"] = [_copied(each) for each in model.infer(job, state)]
        if job.frame is not None:
            seen["image"] = job.frame.rgb()
        steps.append(seen)
    return Observation(fed=None if own_jobs is None else [each.runs for each in own_jobs], steps=steps)


def _read_steps(model: Model, case: Case) -> Iterator[dict[str, Any]]:
    """Reads a sample's files as predict.py does, and yields what each of its steps is made from."""
    given = case["given"]
    assert given is not None
    recordings = _board_module("recordings")
    if recordings.takes_sound(model.front_ends):
        steps = (each.read for each in recordings.steps_of(model.front_ends, given, rate=None, color="rgb"))
    elif len(set(given.values())) == 1 and all(each.kind == "array" for each in model.front_ends):
        rows = _board_module("front_ends").rows_in(next(iter(given.values())), model.front_ends)
        steps = (model.read(each) for each in rows)
    else:
        steps = (model.read(each) for each in [given])
    for read in steps:
        cropped = {}
        for name, (left, top, right, bottom) in case["crops"].items():
            cropped[name] = read[name]._replace(pixels=read[name].pixels[top:bottom, left:right])
        yield {**read, **cropped}


def _blank_job(model: Model, case: Case) -> Job:
    """Makes a job without inputs for a sample that has no files. Any picture of it is black."""
    width, height = case["size"] or (model.picture.width, model.picture.height)
    frame = _board_module("frames").as_frame(np.zeros((height, width, 3), np.uint8)) if model.needs_frame else None
    job: Job = _board_module("model").Job(runs=[], width=width, height=height, frame=frame)
    return job


def through_selftest(bundle: Path, trial: Trial) -> list[Observation]:
    """Observes only the runtime, where the libraries that predict.py needs may be missing."""
    selftest = importlib.import_module("selftest")
    runtime = selftest.Runtime(bundle, trial["entry"], None)

    def run(sample: Tensors) -> Any:
        return selftest.infer(runtime, trial["entry"], sample)

    observations = []
    state = _board_module("state").carrier_beside(bundle, trial["entry"])
    for case in trial["cases"]:
        if not case["follows"]:
            state.reset()
        steps = [SeenStep(outputs=[state.step(run, each) for each in step["fed"]]) for step in case["steps"]]
        observations.append(Observation(fed=None, steps=steps))
    runtime.close()
    return observations


def _board_module(name: str) -> Any:
    """Imports one of the bundle's own modules."""
    return importlib.import_module("predict")._CODE.module(f"toolchain.board.{name}")


def _copied(outputs: Any) -> Tensors:
    return {name: np.array(values) for name, values in outputs.items()}


def main(bundle: Path, trials: Path, observations: Path) -> None:
    """Writes for each trial its observations, or else its error."""
    sys.path.insert(0, str(bundle))
    results: list[list[Observation] | str] = []
    for trial in pickle.loads(trials.read_bytes()):
        try:
            results.append(through_predict(trial) if trial["predicts"] else through_selftest(bundle, trial))
        except Exception as error:  # users' and vendors' errors share no base class
            traceback.print_exc()
            results.append(f"{type(error).__name__}: {error}".replace(f"{bundle}/", ""))
    observations.write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
