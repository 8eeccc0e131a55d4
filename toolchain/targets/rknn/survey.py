"""What the toolkit needs to know of an int8 graph besides its own scales. It is measured once, for all chips."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from toolchain.contract import Contract, Input
from toolchain.data.feed import Feed
from toolchain.data.records import Array, Records, Tensors, write_records
from toolchain.engine.files import write_json
from toolchain.engine.worker import tracked
from toolchain.graphs.index import Index
from toolchain.quantize.qdq import snapped
from toolchain.quantize.unpacking import unpack
from toolchain.targets.parity import SAMPLES
from toolchain.targets.rknn.matching import extremes_of


def survey(out: Path, model: Mapping[str, Path], calibration: Path | None) -> str:
    """Writes a few samples, and the extremes of each float tensor, which the toolkit may have to round all the same."""
    contract, int8 = (
        Contract.read(model["contract.json"]),
        onnx.load_model_from_string(model["model.onnx"].read_bytes()),
    )
    unpacked, names = unpack(int8), [each.name for each in contract.inputs]
    given = islice(Records(calibration), SAMPLES) if calibration else _invented(contract, unpacked.ranges)
    few = [{each.name: _batch(record[each.name], each) for each in contract.inputs} for record in given]
    write_records(out / "samples.bin", names, len(few), few)

    index = Index(unpacked.floats.graph)
    unscaled = [name for name in index.producer if index.is_float(name) and name not in unpacked.ranges]
    # A larger batch is built only to be timed.
    fits = calibration and all(
        len(each) == len(few[0][name]) for name, each in next(iter(Records(calibration))).items()
    )
    feed = Feed(calibration if calibration and fits else out / "samples.bin", contract)
    found = extremes_of(unpacked.floats, unscaled, tracked(feed, "measuring", len(feed))) if unscaled else {}
    write_json(out / "extremes.json", {name: snapped(min(low, 0), max(high, 0)) for name, (low, high) in found.items()})
    return f"{len(unpacked.ranges)} ranges, and {len(found)} tensors in float"


def _batch(values: Array, spec: Input) -> Array:
    return values.repeat(spec.shape[0] // len(values), axis=0) if spec.shape else values


def _invented(contract: Contract, ranges: Mapping[str, tuple[float, float]]) -> Iterator[Tensors]:
    """For a source that came quantized, and so without a calibration set."""
    random = np.random.RandomState(0)  # whose stream is frozen

    def invent(spec: Input) -> Array:
        if picture := spec.picture:
            blocks = random.randint(0, 256, (1, 8, 8, picture.channels), np.uint8)
            rows, columns = (np.arange(side) * 8 // side for side in (picture.height, picture.width))
            return blocks[:, rows][:, :, columns]
        return np.asarray(random.uniform(*ranges.get(spec.name, (0, 1)), spec.shape), spec.dtype)

    for _ in range(SAMPLES):
        yield {each.name: invent(each) for each in contract.inputs}
