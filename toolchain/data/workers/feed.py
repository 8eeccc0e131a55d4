"""Turns stored samples into what the imported graph takes."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.contract import Contract, Input


class Feed:
    """Some or all of the rows of a samples' file."""

    def __init__(self, samples: Path, contract: Contract, rows: Set[int] | None = None) -> None:
        self._samples = samples
        self.contract = contract
        self.rows = frozenset(range(len(TensorFile(samples)))) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Tensors]:
        for record in TensorFile(self._samples).at(sorted(self.rows)):
            yield {each.name: normalised(record[each.name], each) for each in self.contract.inputs}

    def starts(self) -> frozenset[int]:
        """Returns the places among its rows at which a recording begins, or goes on after rows that it lacks."""
        firsts = TensorFile(self._samples).starts
        return frozenset(at for at, row in enumerate(sorted(self.rows)) if row in firsts or row - 1 not in self.rows)

    def only(self, rows: Iterable[int]) -> "Feed":
        return Feed(samples=self._samples, contract=self.contract, rows=frozenset(rows))

    def split(self, count: int, seed: int) -> tuple["Feed", "Feed"]:
        """Returns the rest, and a seeded choice of `count` rows."""
        dice = random.Random(seed)
        apart = frozenset(sorted(sorted(self.rows), key=lambda _: dice.random())[:count])
        return self._divided(apart)

    def split_by_group(self, count: int, seed: int, *, fewest: int) -> tuple["Feed", "Feed"]:
        """Returns the rest, and a seeded choice of whole groups that have at most `count` rows together.

        Where that would be under `fewest` groups, it chooses single rows.
        """
        numbers = TensorFile(self._samples).groups
        groups = defaultdict(set)
        for row in sorted(self.rows):
            groups[numbers[row]].add(row)
        dice = random.Random(seed)
        apart: set[int] = set()
        for rows in sorted(groups.values(), key=lambda _: dice.random()):
            if len(apart) + len(rows) <= count:
                apart |= rows
        if len({numbers[row] for row in apart}) < fewest:
            return self.split(count, seed)
        return self._divided(frozenset(apart))

    def _divided(self, apart: frozenset[int]) -> tuple["Feed", "Feed"]:
        return self.only(self.rows - apart), self.only(apart)


def normalised(stored: Array, spec: Input) -> Array:
    """Returns what the graph takes. Pictures are stored as uint8 NHWC pixels, and anything else needs no change."""
    if spec.picture is None:
        return stored
    planes = np.ascontiguousarray(stored.transpose(0, 3, 1, 2))  # first, since numpy is slow along an axis of three
    mean = np.array(spec.mean, np.float32).reshape(-1, 1, 1)
    std = np.array(spec.std, np.float32).reshape(-1, 1, 1)
    return np.asarray((planes * np.float32(spec.scale) - mean) / std, spec.dtype)


def pixel_ranges(contract: Contract) -> dict[str, tuple[float, float]]:
    """Returns the range of each picture input. It can hold any pixel, whichever the calibration set has."""
    black_and_white = np.array([0, 255], np.uint8).reshape(2, 1, 1, 1)
    ends = {each.name: normalised(black_and_white, each) for each in contract.inputs if each.picture}
    return {name: (float(values.min()), float(values.max())) for name, values in ends.items()}
