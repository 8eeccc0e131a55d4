"""Segmentation outputs as maps of classes, and how two such maps overlap."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError
from toolchain.errors import BuildError
from toolchain.kinds.segmentation.board import answers
from toolchain.records.contract import Picture


def score_maps(output: Array, picture: Picture | None) -> Array:
    """Gives an output as channels x height x width, from either layout."""
    assert picture
    try:
        return answers.score_maps(output, picture)
    except MisfitError as error:
        raise BuildError(*error.args) from None


def resized(grid: Array, width: int, height: int) -> Array:
    """Resizes a map of classes by picking the nearest cell."""
    old_height, old_width = grid.shape
    rows = ((np.arange(height) + 0.5) * old_height / height).astype(int)
    columns = ((np.arange(width) + 0.5) * old_width / width).astype(int)
    return np.asarray(grid[np.ix_(rows, columns)])


class Overlaps:
    """The areas of each class in pairs of maps. Negative classes of the truth are unlabelled."""

    def __init__(self) -> None:
        self.samples = 0
        self.rows: list[tuple[int, int, int, int, int]] = []  # sample, class, and pixels in both, in ours, in the truth

    def add(self, ours: Array, truth: Array) -> None:
        """Adds one sample's pair of maps."""
        ours = ours[truth >= 0].clip(min=0)
        truth = truth[truth >= 0]
        for label in np.union1d(ours, truth).tolist():
            given = ours == label
            wanted = truth == label
            self.rows.append((self.samples, label, int((given & wanted).sum()), int(given.sum()), int(wanted.sum())))
        self.samples += 1

    def areas(self, times: Array | None = None) -> Array:
        """Gives three rows with the areas of each class that occurs: in both maps, in ours, and in the truth.

        Each sample counts so many `times`.
        """
        samples, labels, *columns = np.transpose(self.rows)
        weights = 1 if times is None else times[samples]
        areas = np.array([np.bincount(labels, pixels * weights) for pixels in columns])
        return areas[:, areas.any(0)]

    def mean(self, times: Array | None = None) -> float:
        """Gives the mean intersection over union of the classes."""
        both, given, wanted = self.areas(times)
        return float(np.mean(both / (given + wanted - both))) if len(both) else np.nan

    def weighted(self, times: Array | None = None) -> float:
        """Gives a mean in which a class with three stray pixels does not weigh as much as the road."""
        both, given, wanted = self.areas(times)
        either = given + wanted - both
        return float(np.average(both / either, weights=np.sqrt(either)))
