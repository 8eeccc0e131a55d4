"""The self-test's inputs, the outputs to expect of them, and how far a sound board may be from those."""

import math
import zipfile
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from numpy.lib import format as npy

from toolchain.board.arrays import Array, Tensors
from toolchain.board.selftest import distance
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, summarise
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.runtime import Session
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, OUTPUTS, SAMPLES, TAIL
from toolchain.records.manifest import SelfTest
from toolchain.records.score import Score
from toolchain.release.workers.selftest_inputs import SHIPPED_SAMPLES, self_test_inputs

MARGIN = 3  # times the differences that were seen here
LEAST_TOLERANCE = 0.02
UNMEASURED_TOLERANCE = 0.1
MOST_TOLERANCE = 0.75


def write_vectors(path: Path, facts: Files, model: str, inputs: str) -> SelfTest:
    """`facts` has the validation samples, any outputs for them, and what the file was compiled from or its answers."""
    contract = Contract.load(facts)
    artifact = Artifact.load(facts)
    names = [each.name for each in artifact.outputs]
    questions = self_test_inputs(contract, facts[SAMPLES], inputs)
    samples = questions.shipped
    validated = list(islice(TensorFile(facts[OUTPUTS]), SHIPPED_SAMPLES)) if OUTPUTS in facts else None
    on_host = (
        TensorFile(facts["answers.bin"])
        if "answers.bin" in facts
        else map(_host_model(facts, names), questions.fed(contract))
    )
    try:
        replies = iter(on_host)
        expected, nudged, real = (list(islice(replies, len(each))) for each in questions)
    except Exception as error:  # onnxruntime's errors share no base class
        raise BuildError(
            f"{model} does not run on the self-test's {inputs} inputs: {summarise(error)}",
            f'Set self_test = "real" under [models.{model}.release].',
        ) from None
    # Other hardware rounds a few values the other way, and that spreads as the least change of the input does.
    pairs = [(nudged, expected)]
    if validated:
        pairs.append((validated, real))
    least = LEAST_TOLERANCE if validated else UNMEASURED_TOLERANCE
    tolerances = {name: _tolerance(name, pairs, least) for name in names}
    if not any(tolerances.values()):
        warn(f"The outputs of {model} jump at the least change, so its self-test cannot compare them.")

    answers = expected
    source = "host"
    if validated and inputs == "real":
        answers = validated
        source = Score.load(facts).evidence or source
    arrays: Tensors = {}
    for number, (sample, answer) in enumerate(zip(samples, answers, strict=True)):
        arrays |= {f"input{at}_sample{number}": sample[spec.name] for at, spec in enumerate(artifact.inputs)}
        arrays |= {f"output{at}_sample{number}": answer[name] for at, name in enumerate(names)}
    _write_arrays(path, arrays)
    return SelfTest(f"{model}/{path.name}", inputs, len(samples), source, tolerances)


def _host_model(facts: Mapping[str, Path], wanted: list[str]) -> Callable[[Tensors], Tensors]:
    """The compiled file may end before the model does, or have its tail compiled in."""
    model = read_model(facts[MODEL])
    inner = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in inner)
    head = Session(model)
    tail = Session(facts[TAIL]) if TAIL in facts else None

    def run(feed: Tensors) -> Tensors:
        outputs = head(feed)
        return (tail(outputs) if tail else {}) | outputs

    return run


def _tolerance(name: str, pairs: list[tuple[list[Tensors], list[Tensors]]], least: float) -> float | None:
    """None for an output such as a list of classes by rank, which a sound board may give in another order."""
    seen = max(distance(*([each[name] for each in side] for side in pair)) for pair in pairs)
    if seen > MOST_TOLERANCE / 2:
        return None
    return max(least, math.ceil(100 * min(MARGIN * seen, MOST_TOLERANCE)) / 100)


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As numpy.savez, without the time of day."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as file:
                npy.write_array(file, np.asarray(values, order="C"), allow_pickle=False)
