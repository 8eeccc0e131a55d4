"""The pixels that a model was fed, for a task whose answers are held against them."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.pieces import by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.contract import Contract


def pixels_of(stored: Tensors, contract: Contract) -> list[Array]:
    """Returns the pixels of each run of a stored sample: height x width x channels, in RGB or gray."""
    spec = next(each for each in contract.inputs if each.picture)
    assert spec.picture
    pixels = [run[spec.name][0] for run in runs_of(stored)]
    if spec.picture.color == "bgr":
        return [each[..., ::-1] for each in pixels]
    return pixels


class FedPixels:
    """Gives a sample's pixels by its row, and holds no others. That is quick for rows in rising order."""

    def __init__(self, samples: Path, contract: Contract) -> None:
        self._file = TensorFile(samples)
        self._contract = contract
        self._rest: Iterator[tuple[int, Tensors]] = iter(())
        self._last: int | None = None

    def __call__(self, row: int) -> list[Array]:
        if self._last is None or row <= self._last:
            self._rest = enumerate(by_sample(self._file, self._file.cuts))
        self._last = row
        return pixels_of(next(stored for number, stored in self._rest if number == row), self._contract)
