"""Runs the float model on a few samples, so that its task can note in the contract what only the values tell."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.pieces import Pieces, by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.kinds.workers.metric import Case, MetricInput
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.records.contract import Levels
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.validate.requests import FindLevels
from toolchain.validate.workers.fed_pixels import pixels_of

RUNS = 32  # of the float model, about
FEWEST_SAMPLES = 8  # however many tiles each takes, since one picture may be all dark or all pale


def find_levels(out: Path, request: FindLevels) -> str:
    """Writes the contract with the levels of its output picture."""
    data = request.data
    labels = Labels.find(data)
    cases = list(_cases(request, labels))

    def references() -> Iterator[Tensors]:
        return (each.reference for each in cases)

    def read_by(reader: OutputReader) -> MetricInput:
        return MetricInput.of(cases, references=references, reader=reader, labels=labels, masks=under(data, data.MASKS))

    reader = reader_for(data.contract, under(data, data.CODE), request.reading)
    levels: Levels = request.finder.load()(reader, cases, read_by)
    replace(data.contract, levels=levels).save(out)
    return _in_words(levels)


def _cases(request: FindLevels, labels: Labels | None) -> Iterator[Case]:
    """Takes samples at even steps through the set, whose order may follow its scenes."""
    contract = request.data.contract
    stored = TensorFile(request.samples)
    samples = DatasetIndex.load(request.data).samples
    session = Session(request.model)
    step = min(math.ceil(len(stored) / RUNS), math.ceil(len(samples) / FEWEST_SAMPLES))
    for row, inputs in enumerate(by_sample(stored, stored.cuts)):
        if row % step:
            continue
        feed = [{each.name: normalised(run[each.name], each) for each in contract.inputs} for run in runs_of(inputs)]
        runs = list(run_tail(request.data.tail, session.outputs_for(feed)))
        outputs = Pieces(runs, inputs.size) if isinstance(inputs, Pieces) else runs[0]
        yield Case(
            outputs=outputs,
            reference=outputs,
            sample=samples[row],
            label=labels.labels[row] if labels else None,
            pixels=pixels_of(inputs, contract),
        )


def _in_words(levels: Levels) -> str:
    findings = []
    if levels.are_logits:
        findings.append("it gives logits")
    if levels.range:
        findings.append(f"it gives values from {min(levels.range.black):g} to {max(levels.range.white):g}")
    if levels.harmless_error:
        findings.append(f"an error of {levels.harmless_error:g} levels is harmless")
    return "; ".join(findings)
