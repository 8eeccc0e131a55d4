"""A program that uses an unpacked bundle as its receiver would, and notes what passes through it.

It runs as a process of its own, without edgekiln: `python packed_script.py BUNDLE TRIALS OBSERVATIONS`.
"""

from __future__ import annotations

import importlib
import pickle
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

if TYPE_CHECKING:
    from toolchain.board.answers import Answer
    from toolchain.board.arrays import Array, Tensors
    from toolchain.board.model import Model


class Case(TypedDict):
    """One validation sample, as the gate saw it."""

    title: str
    file: str | None  # None where predict.py could not read it
    crop: tuple[int, int, int, int] | None  # the part of the file that the gate saw
    size: tuple[int, int] | None  # of a picture that was cut into pieces
    fed: list[Tensors]  # for each run of the network
    outputs: list[Tensors] | None  # None where only the preprocessing is checked


class Trial(TypedDict):
    entry: dict[str, Any]  # the model's, in the manifest
    predicts: bool  # through predict.py. Otherwise through `infer` of selftest.py
    runs: bool  # its runtime works here
    cases: list[Case]


class Observation(TypedDict, total=False):
    size: tuple[int, int]  # of the image
    image: Array  # in RGB, where the answer is made from it
    pixels: Array
    outputs: list[Tensors]  # of the runtime
    finals: list[Tensors]  # of the tail
    answers: list[Answer]


def through_predict(trial: Trial) -> list[Observation]:
    """The tail and the decoder are given the gate's outputs, so that a rounding in the runtime hides no fault."""

    class Predictor(importlib.import_module("predict").Predictor):  # type: ignore[misc]
        def _open_network(self, folder: Path, entry: dict[str, Any], unit: str | None) -> Any:
            return super()._open_network(folder, entry, unit) if trial["runs"] else None

    model = Predictor(trial["entry"]["name"]).stages
    observations = [_observed(model, case, runs=trial["runs"]) for case in trial["cases"]]
    if trial["runs"]:
        model.close()
    return observations


def _observed(model: Model, case: Case, *, runs: bool) -> Observation:
    width, height = case["size"] or (model.picture.width, model.picture.height)
    image = model.read(case["file"] or np.zeros((height, width, 3), np.uint8))
    if case["crop"]:
        left, top, right, bottom = case["crop"]
        image = image._replace(pixels=image.pixels[top:bottom, left:right])
    seen = Observation(size=(image.width, image.height))
    if case["file"]:
        seen["pixels"] = np.stack(model.pieces(image))
    if case["outputs"]:
        if runs:
            seen["outputs"] = [model.run(each) for each in case["fed"]]
        names = [each["name"] for each in model.entry["outputs"]]
        stored = [{name: each[name] for name in names} for each in case["outputs"]]
        seen["finals"] = [{name: np.array(values) for name, values in model.tail(each).items()} for each in stored]
        job = model.prepare(image)
        seen["answers"] = model.finish(job, stored)
        if job.frame is not None:
            seen["image"] = job.frame.rgb()
    return seen


def through_selftest(bundle: Path, trial: Trial) -> list[Observation]:
    selftest = importlib.import_module("selftest")
    runtime = selftest.Runtime(bundle, trial["entry"], None)
    observations = [
        Observation(outputs=[selftest.infer(runtime, trial["entry"], each) for each in case["fed"]])
        for case in trial["cases"]
    ]
    runtime.close()
    return observations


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
