"""Turns stored samples into what the imported graph takes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from toolchain.contract import Contract, Input
from toolchain.data.records import Array, Records, Tensors


class Feed:
    def __init__(self, samples: Path, contract: Contract) -> None:
        self._records, self._inputs = Records(samples), contract.inputs

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Tensors]:
        for record in self._records:
            yield {each.name: normalised(record[each.name], each) for each in self._inputs}


def normalised(stored: Array, spec: Input) -> Array:
    """Images are stored as uint8 NHWC pixels, and anything else as the graph takes it."""
    if spec.picture is None:
        return stored
    values = (stored * np.float32(spec.scale) - np.array(spec.mean, np.float32)) / np.array(spec.std, np.float32)
    return np.ascontiguousarray(values.transpose(0, 3, 1, 2), spec.dtype)
