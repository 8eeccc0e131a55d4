"""Learns the shapes of a model's open inputs from samples that are arrays."""

from itertools import islice
from pathlib import Path

from toolchain.data.requests import Loading
from toolchain.data.workers.arrays import read_samples
from toolchain.records.dataset import DatasetIndex
from toolchain.starter.requests import ArrayShapes, MeasureArrays

MEASURED = 64  # samples


def measure_arrays(out: Path, request: MeasureArrays) -> None:
    stacked = bool(DatasetIndex.read(request.index).rows)
    samples = islice(read_samples(request.array, Loading(loader=None, code={}), stacked), MEASURED)
    shapes = [{name: value.shape for name, value in tensors.items()} for _, _, tensors in samples]
    ArrayShapes(shapes=shapes[0], are_alike=all(each == shapes[0] for each in shapes)).save(out)
