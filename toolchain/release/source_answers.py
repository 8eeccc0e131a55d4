"""Answers the self-test's inputs with a TFLite source that was compiled as it is. Bundling has no LiteRT."""

from pathlib import Path

from toolchain.contract import Contract
from toolchain.data.records import write_records
from toolchain.release.questions import questions_for
from toolchain.sources.litert import TfliteModel


def answer(out: Path, model: Path, contract: Path, samples: Path, inputs: str) -> str:
    settled = Contract.read(contract)
    source, feed = TfliteModel(model, settled), questions_for(settled, samples, inputs).fed(settled)
    write_records(out / "answers.bin", source.outputs, len(feed), map(source, feed))
    return "for the self-test"
