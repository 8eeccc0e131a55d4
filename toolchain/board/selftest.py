"""Checks a bundle on the machine that is to run it: its files, the chip, and the answers to known inputs."""

from __future__ import annotations

import argparse
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.entries import ModelEntry
from toolchain.board.tensors import prepare, restore

UNCHECKED = "skip"  # the verdict on a model none of whose outputs could be compared
INCONCLUSIVE = 3  # the exit status then
SWAPPED = 0.7  # of the error. Where swapping red and blue leaves less, the colours were swapped before


def infer(runtime: Any, model: ModelEntry, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One inference. `model` is an entry of manifest.json, and `runtime` is `Runtime(bundle_folder, model)`.

    `sample` has an array for each input's name. An image is uint8, 1 x height x width x channels, resized and
    in the colour order that the input's `image` gives.
    """
    return restore(model, runtime.run(prepare(model, sample)))


def distance(found: Sequence[Any], expected: Sequence[Any]) -> float:
    """The size of the difference over that of the expected values. For class numbers, the share that differ."""
    if [np.shape(each) for each in found] != [np.shape(each) for each in expected]:
        return float("inf")
    ours, theirs = (np.concatenate([np.ravel(each) for each in side]).astype(np.float64) for side in (found, expected))
    if np.asarray(expected[0]).dtype.kind in "biu":
        return float(np.sum(ours != theirs) / max(theirs.size, 1))
    ours = ours[np.isfinite(theirs)]
    theirs = theirs[np.isfinite(theirs)]
    if not np.isfinite(ours).all():
        return float("inf")
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def check_files(folder: Path, model: ModelEntry) -> Iterator[tuple[str, str]]:
    for each in model["files"]:
        path = folder / each["path"]
        if not path.is_file():
            yield "FAIL", f"{each['path']} is missing"
        elif hashlib.sha256(path.read_bytes()).hexdigest() != each["sha256"]:
            yield "FAIL", f"{each['path']} is not the file that was released"


def check_platform(runtime: Any, model: ModelEntry) -> Iterator[tuple[str, str]]:
    found = runtime.describe()
    built_for = model["runtime"].get("version")
    objections = runtime.objections() if hasattr(runtime, "objections") else []
    for objection in objections:
        yield "FAIL", objection
    if not objections:
        yield "ok", ", ".join(f"{key} {value}" for key, value in found.items() if value)
        here, needed = ([int(n) for n in re.findall(r"\d+", str(each))] for each in (found.get("version"), built_for))
        if here and here < needed:
            yield "note", f"the runtime is older than {built_for}, for which the model was built"


def check_answers(folder: Path, runtime: Any, model: ModelEntry) -> Iterator[tuple[str, str]]:
    test = model["self_test"]
    samples = range(test["samples"])
    with np.load(folder / test["file"]) as known:
        inputs = [
            {spec["name"]: known[f"input{at}_sample{sample}"] for at, spec in enumerate(model["inputs"])}
            for sample in samples
        ]
        answers = [infer(runtime, model, each) for each in inputs]
        compared = False
        for at, spec in enumerate(model["outputs"]):
            name = spec["name"]
            allowed = test["tolerances"][name]
            if allowed is None:
                yield "note", f"{name} jumps at the least change, and is not compared"
                continue
            values = [known[f"output{at}_sample{sample}"] for sample in samples]
            error = distance([each[name] for each in answers], values)
            if error <= allowed and not any(np.isfinite(each).any() for each in values):
                yield "note", f"{name} has no values for these inputs, and is not compared"
                continue
            compared = True
            verdict = "ok" if error <= allowed else "FAIL"
            yield verdict, f"{name} is {error:.1%} from the expected values, and may be {allowed:.0%}"
        expected = [known[f"output{at}_sample0"] for at in range(len(model["outputs"]))]
    if not compared:
        yield UNCHECKED, "no output could be compared, so the answers may be wrong"
    elif _prefers_swapped_colours(runtime, model, inputs[0], answers[0], expected):
        yield "FAIL", "the answers fit better with red and blue swapped, so the model is fed the wrong colour order"


def _prefers_swapped_colours(
    runtime: Any, model: ModelEntry, sample: Mapping[str, Any], answer: Mapping[str, Any], expected: Sequence[Any]
) -> bool:
    """A noisy model's tolerance is wider than what colours change. This comparison needs none."""

    def error(outputs: Mapping[str, Any]) -> float:
        return float(np.mean([distance([outputs[s["name"]]], [each]) for s, each in zip(model["outputs"], expected)]))

    colour = [spec["name"] for spec in model["inputs"] if spec.get("image", {}).get("color", "gray") != "gray"]
    if not colour or error(answer) < 0.01:
        return False
    swapped = {name: values[..., ::-1] if name in colour else values for name, values in sample.items()}
    return error(infer(runtime, model, swapped)) < SWAPPED * error(answer)


def check(folder: Path, model: ModelEntry, runtime_class: Any, unit: str | None) -> Iterator[tuple[str, str]]:
    yield from list(check_files(folder, model)) or [("ok", f"{len(model['files'])} files are as released")]
    try:
        runtime = runtime_class(folder, model, unit)
        try:
            yield from check_platform(runtime, model)
            yield from check_answers(folder, runtime, model)
        finally:
            runtime.close()
    except Exception as error:  # vendors' errors share no base class
        yield "FAIL", str(error).strip() or type(error).__name__


def main(folder: Path, runtime_class: Any) -> int:
    parser = argparse.ArgumentParser(description="Runs this bundle's models on known inputs.")
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: all")
    parser.add_argument("--unit", help="which accelerator or core, where there are several")
    options = parser.parse_args()
    try:
        models = {each["name"]: each for each in json.loads((folder / "manifest.json").read_bytes())["models"]}
    except (OSError, ValueError, LookupError) as error:
        parser.error(f"manifest.json cannot be read ({error}). Unpack the whole bundle again.")
    for name in set(options.models) - set(models):
        parser.error(f"this bundle has no model {name!r}, only {', '.join(models)}")

    verdicts = set()
    for name in options.models or models:
        print(name)
        for verdict, text in check(folder, models[name], runtime_class, options.unit):
            print(f"  {verdict:<4}  {text}", flush=True)
            verdicts.add(verdict)
    if "FAIL" in verdicts:
        print("The self-test FAILED.")
        return 1
    if UNCHECKED in verdicts:
        print("The self-test is inconclusive: it compared no output of a model.")
        return INCONCLUSIVE
    print("The self-test passed.")
    return 0
