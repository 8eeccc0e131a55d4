"""The self-test's inputs, the outputs to expect of them, and how far a sound board may be from those."""

import math
import zipfile
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from numpy.lib import format as npy

from toolchain.board.arrays import Array, Tensors
from toolchain.board.selftest import distance
from toolchain.data.workers.carrying import carrier_for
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
from toolchain.release.workers.selftest_inputs import self_test_inputs

MARGIN = 3  # times the differences that were seen here
LEAST_TOLERANCE = 0.02
UNMEASURED_TOLERANCE = 0.1
MOST_TOLERANCE = 0.75


def write_vectors(path: Path, facts: Files, model: str, inputs: str) -> SelfTest:
    """Writes the self-test's inputs and expected outputs, and returns its entry for the manifest.

    `facts` has the validation samples, any outputs for them, and what the file was compiled from or its answers.
    """
    contract = Contract.load(facts)
    artifact = Artifact.load(facts)
    names = [each.name for each in artifact.outputs]
    questions = self_test_inputs(contract, facts[SAMPLES], inputs)
    samples = questions.shipped
    validated = list(islice(TensorFile(facts[OUTPUTS]), len(questions.real))) if OUTPUTS in facts else None
    on_host: Iterable[Tensors]
    if "answers.bin" in facts:
        on_host = TensorFile(facts["answers.bin"])
    else:
        on_host = questions.answered(contract, _host_model(facts, names))
    try:
        replies = iter(on_host)
        expected = list(islice(replies, len(questions.shipped)))
        nudged = list(islice(replies, len(questions.nudged)))
        real = list(islice(replies, len(questions.real)))
    except Exception as error:  # onnxruntime's errors share no base class
        raise BuildError(
            f"{model} does not run on the self-test's {inputs} inputs: {summarise(error)}",
            f'Set self_test = "real" under [models.{model}.release].',
        ) from None
    # Other hardware rounds a few values the other way, and that spreads as the least change of the input does.
    pairs = [(nudged, expected)]
    if MODEL in facts and any(each.tokens for each in contract.inputs):  # Ids have no least change.
        by_other_kernels = questions.answered(contract, _host_model(facts, names, optimize=False))
        pairs.append((list(islice(by_other_kernels, len(expected))), expected))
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
    samples = _with_their_state(samples, expected, contract)
    arrays: Tensors = {}
    for number, (sample, answer) in enumerate(zip(samples, answers, strict=True)):
        arrays |= {f"input{at}_sample{number}": sample[spec.name] for at, spec in enumerate(artifact.inputs)}
        arrays |= {f"output{at}_sample{number}": answer[name] for at, name in enumerate(names)}
    _write_arrays(path, arrays)
    return SelfTest(
        file=f"{model}/{path.name}",
        inputs=inputs,
        samples=len(samples),
        expected_from=source,
        tolerances=tolerances,
    )


def _with_their_state(samples: list[Tensors], outputs: list[Tensors], contract: Contract) -> list[Tensors]:
    """Gives each sample the state that it was run with, for a program that tests single steps."""
    carrier = carrier_for(contract.inputs)
    completed = []
    for sample, given in zip(samples, outputs, strict=True):
        completed.append(sample | carrier.values)
        carrier.keep(given)
    return completed


def _host_model(facts: Mapping[str, Path], wanted: list[str], *, optimize: bool = True) -> Callable[[Tensors], Tensors]:
    """Returns a function that runs the model here, and gives the `wanted` tensors among others.

    The compiled file may end before the model does, or have its tail compiled in.
    """
    model = read_model(facts[MODEL])
    inner = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in inner)
    head = Session(model, optimize=optimize)
    tail = Session(facts[TAIL]) if TAIL in facts else None

    def run(feed: Tensors) -> Tensors:
        outputs = head(feed)
        if tail is None:
            return outputs
        return tail(outputs) | outputs

    return run


def _tolerance(name: str, pairs: list[tuple[list[Tensors], list[Tensors]]], least: float) -> float | None:
    """Returns how far an output may be off on a board.

    An output that jumps has no tolerance, such as a list of classes by rank, which may come in another order.
    """
    seen = max(distance([each[name] for each in ours], [each[name] for each in theirs]) for ours, theirs in pairs)
    if seen > MOST_TOLERANCE / 2:
        return None
    return max(least, math.ceil(100 * min(MARGIN * seen, MOST_TOLERANCE)) / 100)


def _write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes what numpy.savez would, without the time of day."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as file:
                npy.write_array(file, np.asarray(values, order="C"), allow_pickle=False)
