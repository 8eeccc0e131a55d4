"""Checks a bundle on the machine that is to run it: its files, the chip, and the answers to known inputs."""

from __future__ import annotations

import argparse
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import ModelEntry
from toolchain.board.runtime import BoardRuntime, RuntimeClass
from toolchain.board.state import Carrier
from toolchain.board.tensors import prepare, restore

PASSED = "ok"
FAILED = "FAIL"
NOTE = "note"
UNCHECKED = "skip"  # the verdict on a model none of whose outputs could be compared
INCONCLUSIVE = 3  # the exit status then
SWAPPED = 0.7  # of the error. Where swapping red and blue leaves less, the colours were swapped before
NEGLIGIBLE = 0.01  # an error that is too small to come from swapped colours


class Finding(NamedTuple):
    verdict: str
    text: str


def infer(runtime: BoardRuntime, model: ModelEntry, sample: Mapping[str, Array]) -> Tensors:
    """Runs a model once. `model` is an entry of manifest.json, and `runtime` is `Runtime(bundle_folder, model)`.

    `sample` has an array for each input's name. An image is uint8, 1 x height x width x channels, resized and
    in the colour order that the input's `image` gives.
    """
    return restore(model, runtime.run(prepare(model, sample)))


def distance(found: Sequence[Any], expected: Sequence[Any]) -> float:
    """Returns the size of the difference over that of the expected values.

    For integers, such as class numbers, it returns the share that differ.
    """
    if [np.shape(each) for each in found] != [np.shape(each) for each in expected]:
        return float("inf")
    ours = _in_one_row(found)
    theirs = _in_one_row(expected)
    if np.asarray(expected[0]).dtype.kind in "biu":
        return float(np.sum(ours != theirs) / max(theirs.size, 1))
    ours = ours[np.isfinite(theirs)]
    theirs = theirs[np.isfinite(theirs)]
    if not np.isfinite(ours).all():
        return float("inf")
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def _in_one_row(arrays: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(each) for each in arrays]).astype(np.float64)


def check_files(folder: Path, model: ModelEntry) -> list[Finding]:
    """Holds each of a model's files to its hash in the manifest."""
    faults = []
    for each in model["files"]:
        path = folder / each["path"]
        if not path.is_file():
            faults.append(Finding(FAILED, f"{each['path']} is missing"))
        elif hashlib.sha256(path.read_bytes()).hexdigest() != each["sha256"]:
            faults.append(Finding(FAILED, f"{each['path']} is not the file that was released"))
    return faults or [Finding(PASSED, f"{len(model['files'])} files are as released")]


def check_platform(runtime: BoardRuntime, model: ModelEntry) -> Iterator[Finding]:
    """Asks the runtime whether this machine suits the model, and compares their versions."""
    found = runtime.describe()
    objections = runtime.objections() if hasattr(runtime, "objections") else []
    for objection in objections:
        yield Finding(FAILED, objection)
    if objections:
        return
    yield Finding(PASSED, ", ".join(f"{key} {value}" for key, value in found.items() if value))
    built_for = model["runtime"].get("version")
    installed = _numbers_in(found.get("version"))
    if installed and installed < _numbers_in(built_for):
        yield Finding(NOTE, f"the runtime is older than {built_for}, for which the model was built")


def _numbers_in(version: object) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", str(version))]


def check_answers(folder: Path, runtime: BoardRuntime, model: ModelEntry) -> Iterator[Finding]:
    """Runs the model on the known inputs, and holds each output to its tolerance."""
    inputs, expected = _known_samples(folder, model)
    answers = _answers(runtime, model, inputs)
    is_any_compared = False
    for spec in model["outputs"]:
        name = spec["name"]
        allowed = model["self_test"]["tolerances"][name]
        if allowed is None:
            yield Finding(NOTE, f"{name} jumps at the least change, and is not compared")
            continue
        values = [each[name] for each in expected]
        error = distance([each[name] for each in answers], values)
        if error <= allowed and not any(np.isfinite(each).any() for each in values):
            yield Finding(NOTE, f"{name} has no values for these inputs, and is not compared")
            continue
        is_any_compared = True
        verdict = PASSED if error <= allowed else FAILED
        yield Finding(verdict, f"{name} is {error:.1%} from the expected values, and may be {allowed:.0%}")
    if not is_any_compared:
        yield Finding(UNCHECKED, "no output could be compared, so the answers may be wrong")
    elif _prefers_swapped_colours(runtime, model, sample=inputs[0], answer=answers[0], expected=expected[0]):
        text = "the answers fit better with red and blue swapped, so the model is fed the wrong colour order"
        yield Finding(FAILED, text)


def _answers(runtime: BoardRuntime, model: ModelEntry, samples: Sequence[Tensors]) -> list[Tensors]:
    """Runs the samples as one stream. A state that only the tail gives is taken from each sample instead."""
    outputs = {spec["name"] for spec in model["outputs"]}
    carrier = Carrier([spec for spec in model["inputs"] if spec.get("state", {}).get("output") in outputs])
    return list(carrier.along(partial(infer, runtime, model), samples, starts={0}))


def _known_samples(folder: Path, model: ModelEntry) -> tuple[list[Tensors], list[Tensors]]:
    """Returns the self-test's inputs, and the outputs that are expected for them."""
    test = model["self_test"]
    inputs = []
    outputs = []
    with np.load(folder / test["file"]) as known:
        for sample in range(test["samples"]):
            inputs.append({spec["name"]: known[f"input{at}_sample{sample}"] for at, spec in enumerate(model["inputs"])})
            outputs.append(
                {spec["name"]: known[f"output{at}_sample{sample}"] for at, spec in enumerate(model["outputs"])}
            )
    return inputs, outputs


def _prefers_swapped_colours(
    runtime: BoardRuntime, model: ModelEntry, *, sample: Tensors, answer: Tensors, expected: Tensors
) -> bool:
    """Tells whether swapping red and blue brings the answer closer to the expected one.

    A noisy model's tolerance is wider than what colours change, and this comparison needs no tolerance.
    """

    def error(outputs: Tensors) -> float:
        return float(np.mean([distance([outputs[name]], [values]) for name, values in expected.items()]))

    in_colour = [spec["name"] for spec in model["inputs"] if "image" in spec and spec["image"]["color"] != "gray"]
    if not in_colour or error(answer) < NEGLIGIBLE:
        return False
    swapped = {name: values[..., ::-1] if name in in_colour else values for name, values in sample.items()}
    return error(infer(runtime, model, swapped)) < SWAPPED * error(answer)


def check(folder: Path, model: ModelEntry, runtime_class: RuntimeClass, unit: str | None) -> Iterator[Finding]:
    """Makes every check of one model."""
    yield from check_files(folder, model)
    try:
        with closing(runtime_class(folder, model, unit)) as runtime:
            yield from check_platform(runtime, model)
            yield from check_answers(folder, runtime, model)
    except Exception as error:  # vendors' errors share no base class
        yield Finding(FAILED, str(error).strip() or type(error).__name__)


def main(folder: Path, runtime_class: RuntimeClass) -> int:
    """Runs the command line of a bundle's selftest.py, and returns its exit status."""
    parser = argparse.ArgumentParser(description="Runs this bundle's models on known inputs.")
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--unit", help="which accelerator or core, where there are several")
    options = parser.parse_args()
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        models = {each["name"]: each for each in manifest["models"]}
    except (OSError, ValueError, LookupError) as error:
        parser.error(f"manifest.json cannot be read ({error}). Unpack the whole bundle again.")
    for name in options.models:
        if name not in models:
            parser.error(f"this bundle has no model {name!r}, only {', '.join(models)}")

    verdicts = set()
    for name in options.models or models:
        print(name)
        for verdict, text in check(folder, models[name], runtime_class, options.unit):
            print(f"  {verdict:<4}  {text}", flush=True)
            verdicts.add(verdict)
    if FAILED in verdicts:
        print("The self-test FAILED.")
        return 1
    if UNCHECKED in verdicts:
        print("The self-test is inconclusive: it compared no output of a model.")
        return INCONCLUSIVE
    print("The self-test passed.")
    return 0
