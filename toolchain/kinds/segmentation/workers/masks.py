"""Segmentation outputs as maps of classes, and how two such maps overlap."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError
from toolchain.errors import BuildError
from toolchain.kinds.segmentation.board import answers
from toolchain.records.contract import Picture


def score_maps(output: Array, picture: Picture | None) -> Array:
    """Channels x height x width, from either layout."""
    assert picture
    try:
        return answers.score_maps(output, picture)
    except MisfitError as error:
        raise BuildError(*error.args) from None


def resized(grid: Array, width: int, height: int) -> Array:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip((height, width), grid.shape, strict=True)
    )
    return np.asarray(grid[np.ix_(rows, columns)])


class Overlaps:
    """The areas of each class in pairs of maps. Negative classes of the truth are unlabelled."""

    def __init__(self) -> None:
        self.samples = 0
        self.rows: list[tuple[int, int, int, int, int]] = []  # sample, class, and pixels in both, in ours, in the truth

    def add(self, ours: Array, truth: Array) -> None:
        ours = ours[truth >= 0].clip(min=0)
        truth = truth[truth >= 0]
        for label in np.union1d(ours, truth).tolist():
            given = ours == label
            wanted = truth == label
            self.rows.append((self.samples, label, int((given & wanted).sum()), int(given.sum()), int(wanted.sum())))
        self.samples += 1

    def areas(self, times: Array | None = None) -> Array:
        """Of each class that occurs: in both, in ours, in the truth. Each sample counts so many `times`."""
        samples, labels, *columns = np.transpose(self.rows)
        areas = np.array([np.bincount(labels, each * (1 if times is None else times[samples])) for each in columns])
        return areas[:, areas.any(0)]

    def mean(self, times: Array | None = None) -> float:
        both, given, wanted = self.areas(times)
        return float(np.mean(both / (given + wanted - both))) if len(both) else np.nan

    def weighted(self, times: Array | None = None) -> float:
        """A class that the float model gives to three stray pixels should not weigh as much as the road."""
        both, given, wanted = self.areas(times)
        either = given + wanted - both
        return float(np.average(both / either, weights=np.sqrt(either)))
