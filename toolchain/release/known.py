"""The self-test's inputs, the outputs to expect of them, and how far a sound board may be from those."""

import math
import zipfile
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib import format as npy

from toolchain.contract import Contract, Input
from toolchain.data.feed import normalised
from toolchain.data.records import Array, Records, Tensors
from toolchain.engine.worker import gist, warn
from toolchain.errors import BuildError
from toolchain.graphs.runtime import Session
from toolchain.release.selftest import distance

SAMPLES = 3
MARGIN = 3  # times the differences that were seen here
LEAST_TOLERANCE, UNMEASURED_TOLERANCE, MOST_TOLERANCE = 0.02, 0.1, 0.75
PATCHES, GRAIN = 40, 8  # the grain repeats, so that the bundle stays small


def write_known_answers(path: Path, facts: Mapping[str, Path], entry: Mapping[str, Any], inputs: str) -> dict[str, Any]:
    """`facts` has the ONNX model that the file was compiled from, the validation samples and any outputs for them."""
    contract, random = Contract.read(facts["contract.json"]), np.random.RandomState(0)  # whose stream is frozen
    names = [each["name"] for each in entry["outputs"]]
    on_host = _host_model(facts, contract, names)
    real = list(islice(Records(facts["samples.bin"]), SAMPLES))
    validated = list(islice(Records(facts["outputs.bin"]), SAMPLES)) if "outputs.bin" in facts else None

    def each_input(change: Callable[[Array, Input, np.random.RandomState], Array], sample: Tensors) -> Tensors:
        return {spec.name: change(sample[spec.name], spec, random) for spec in contract.inputs}

    samples = real if inputs == "real" else [each_input(_invented, real[0]) for _ in range(SAMPLES)]
    try:
        expected = [on_host(each) for each in samples]
    except Exception as error:  # onnxruntime's errors share no base class
        raise BuildError(
            f"{entry['name']} does not run on the self-test's {inputs} inputs: {gist(error)}",
            f'Set self_test = "real" under [models.{entry["name"]}.release].',
        ) from None
    # Other hardware rounds a few values the other way, and that spreads as the least change of the input does.
    pairs = [([on_host(each_input(_nudged, each)) for each in samples], expected)]
    if validated:
        pairs.append((validated, expected if inputs == "real" else [on_host(each) for each in real]))
    least = LEAST_TOLERANCE if validated else UNMEASURED_TOLERANCE
    tolerances = {name: _tolerance(name, pairs, least) for name in names}
    if not any(tolerances.values()):
        warn(f"The outputs of {entry['name']} jump at the least change, so its self-test cannot compare them.")

    answers, source = expected, "host"
    if validated and inputs == "real":
        answers, source = validated, entry["validation"]["evidence"]
    arrays: Tensors = {}
    for number, (sample, answer) in enumerate(zip(samples, answers, strict=True)):
        arrays |= {f"input{at}_sample{number}": sample[spec["name"]] for at, spec in enumerate(entry["inputs"])}
        arrays |= {f"output{at}_sample{number}": answer[name] for at, name in enumerate(names)}
    _write_arrays(path, arrays)
    return {"inputs": inputs, "samples": len(samples), "expected_from": source, "tolerances": tolerances}


def _host_model(facts: Mapping[str, Path], contract: Contract, wanted: list[str]) -> Callable[[Tensors], Tensors]:
    """The compiled file may end before the model does, or have its tail compiled in."""
    model = onnx.load_model_from_string(facts["model.onnx"].read_bytes())
    inner = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in inner)
    head, tail = Session(model), Session(facts["tail.onnx"]) if "tail.onnx" in facts else None

    def run(sample: Tensors) -> Tensors:
        outputs = head({spec.name: normalised(sample[spec.name], spec) for spec in contract.inputs})
        return (tail(outputs) if tail else {}) | outputs

    return run


def _tolerance(name: str, pairs: list[tuple[list[Tensors], list[Tensors]]], least: float) -> float | None:
    """None for an output such as a list of classes by rank, which a sound board may give in another order."""
    seen = max(distance(*([each[name] for each in side] for side in pair)) for pair in pairs)
    if seen > MOST_TOLERANCE / 2:
        return None
    return max(least, math.ceil(100 * min(MARGIN * seen, MOST_TOLERANCE)) / 100)


def _invented(like: Array, spec: Input, random: np.random.RandomState) -> Array:
    if spec.picture:
        return _patchwork(like.shape, random)
    # Rounded, so that they tell nothing of the sample but its order of magnitude.
    centre, spread = (float(f"{value:.0e}") for value in (np.mean(like), np.std(like)))
    if like.dtype.kind == "f":
        values = random.normal(centre, spread, like.shape)
        return np.asarray(np.abs(values) if like.min() >= 0 else values, like.dtype)
    return np.asarray(random.randint(int(like.min()), int(like.max()) + 1, like.shape), like.dtype)


def _patchwork(shape: tuple[int, ...], random: np.random.RandomState) -> Array:
    """Striped rectangles of all sizes, with a grain. Plain noise would leave the ranges that photographs calibrated."""
    _, height, width, channels = shape
    pixels = np.full(shape[1:], 128)
    for number in range(PATCHES):
        row, column = random.randint(height), random.randint(width)
        down, across = (1 + random.randint(1 + side * 6 // (number + 6)) for side in (height, width))
        patch = pixels[max(row - down, 0) : row + down, max(column - across, 0) : column + across]
        stripes = np.tensordot(random.randint(-2, 3, 2), np.indices(patch.shape[:2]), 1) // random.randint(2, 16) % 2
        patch[:] = random.randint(0, 256, channels) + stripes[..., None] * random.randint(-120, 121, channels)
    grain = random.randint(-6, 7, (GRAIN, GRAIN, channels))[np.ix_(np.arange(height) % GRAIN, np.arange(width) % GRAIN)]
    return np.asarray((pixels + grain).clip(0, 255)[None], np.uint8)


def _nudged(values: Array, spec: Input, random: np.random.RandomState) -> Array:
    if not spec.picture and values.dtype.kind != "f":
        return values
    steps = random.randint(-1, 2, values.shape) * (1 if spec.picture else np.ptp(values) / 255)
    return np.asarray(np.clip(values + steps, values.min(), values.max()), values.dtype)


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As numpy.savez, without the time of day."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as file:
                npy.write_array(file, np.asarray(values, order="C"), allow_pickle=False)
