"""Answers the self-test's inputs with a TFLite source that was compiled as it is. Bundling has no LiteRT."""

from pathlib import Path

from toolchain.data.workers.tensor_file import write_tensors
from toolchain.records.files import TFLITE
from toolchain.release.requests import AnswerSelfTest
from toolchain.release.workers.selftest_inputs import self_test_inputs
from toolchain.sources.workers.litert import TfliteModel


def answer(out: Path, request: AnswerSelfTest) -> str:
    contract = request.model.contract
    source = TfliteModel(request.model[TFLITE], contract)
    answers = list(self_test_inputs(contract, request.samples, request.inputs).answered(contract, source))
    write_tensors(out / "answers.bin", source.outputs, len(answers), answers)
    return "for the self-test"
