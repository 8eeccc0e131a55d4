"""Measures what the toolkit needs to know of a quantized model besides its encodings."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.engine.files import write_json
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.grids import snapped
from toolchain.records.contract import Contract, Input
from toolchain.records.files import SAMPLES
from toolchain.targets.rknn.requests import Measure
from toolchain.targets.rknn.workers.matching import extremes_of
from toolchain.targets.workers.parity import COMPARED_SAMPLES, Expected


def measure(out: Path, request: Measure) -> str:
    """Writes a few samples with their outputs, and the extremes of float tensors, which the toolkit may round."""
    contract = request.model.contract
    calibration = request.calibration
    model = Exportable.read(request.model)
    given = TensorFile(calibration).few(COMPARED_SAMPLES) if calibration else _invented(contract, model.ranges)
    few = [{each.name: _batch(record[each.name], each) for each in contract.inputs} for record in given]
    write_tensors(out / SAMPLES, [each.name for each in contract.inputs], len(few), few)
    outputs = [each.name for each in contract.outputs]
    expected = Expected.compute(read_model(request.model.onnx), outputs, list(Feed(out / SAMPLES, contract)))
    expected.write(out / Measure.EXPECTED)

    extremes = {}
    if unscaled := _unscaled(model):
        samples = calibration if calibration and _has_batch_of(calibration, few[0]) else out / SAMPLES
        feed = Feed(samples, contract)
        found = extremes_of(model.floats, unscaled, tracked(feed, "measuring", len(feed)))
        extremes = {name: snapped(min(low, 0), max(high, 0)) for name, (low, high) in found.items()}
    write_json(out / Measure.EXTREMES, extremes)
    return f"{len(model.ranges)} ranges, and {len(extremes)} tensors measured"


def _unscaled(model: Exportable) -> list[str]:
    """Lists the tensors that need a range. Where they can stay in float, a calibrated one will do."""
    encodings = model.encodings
    known = encodings.rounded.keys() | model.accumulated
    if encodings.scheme.has_float:
        known |= encodings.grids.keys()
    index = Index(model.structure)
    return [name for name in index.producer if index.is_float(name) and name not in known]


def _has_batch_of(samples: Path, wanted: Tensors) -> bool:
    """Says whether stored samples fit the model. They do not fit a larger batch, which is built only to be timed."""
    first = next(iter(TensorFile(samples)))
    return all(first[name].shape[:1] == values.shape[:1] for name, values in wanted.items())


def _batch(values: Array, spec: Input) -> Array:
    return values.repeat(spec.shape[0] // len(values), axis=0) if spec.shape else values


def _invented(contract: Contract, ranges: Mapping[str, tuple[float, float]]) -> Iterator[Tensors]:
    """Yields seeded samples, for a source that came quantized and so has no calibration set."""
    random = np.random.RandomState(0)  # whose stream is frozen

    def invent(spec: Input) -> Array:
        if picture := spec.picture:
            blocks = random.randint(0, 256, (1, 8, 8, picture.channels), np.uint8)
            rows, columns = (np.arange(side) * 8 // side for side in (picture.height, picture.width))
            return blocks[:, rows][:, :, columns]
        return np.asarray(random.uniform(*ranges.get(spec.name, (0, 1)), spec.shape), spec.dtype)

    for _ in range(COMPARED_SAMPLES):
        yield {each.name: invent(each) for each in contract.inputs}
