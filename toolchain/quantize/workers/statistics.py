"""What the calibration images do to each tensor: a histogram, and each channel's extremes and mean."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.onnx_graph.activations import activations
from toolchain.quantize.workers.grids import Range

# A value's bin is the top of its float32: its sign, its exponent and five bits. So no range must be known first.
DROPPED_BITS = 18
BINS = 1 << (32 - DROPPED_BITS)
THINNED_FROM, THINNING = 200_000, 7  # a prime, so that it falls in step with no row or channel
TRIAL_EVERY = 4


@dataclass(frozen=True)
class Histogram:
    """Only the bins that hold something, in order. Zero is always exact, and is left out."""

    starts: Array
    ends: Array
    counts: Array

    @classmethod
    def of(cls, counts: Array, low: float, high: float) -> "Histogram":
        bins = np.flatnonzero(counts).astype(np.uint32)
        bins = bins[bins % (BINS // 2) > 0]
        edges = (np.stack([bins << DROPPED_BITS, ((bins + 1) << DROPPED_BITS) - 1])).view(np.float32)
        starts, ends = np.sort(edges.astype(np.float64).clip(low, high), axis=0)
        order = np.argsort(starts)
        return cls(starts[order], ends[order], counts[bins][order].astype(np.float64))

    @property
    def centres(self) -> Array:
        return np.asarray((self.starts + self.ends) / 2)

    def between(self, edges: Array) -> Array:
        """The counts, spread over other bins."""
        total = np.cumsum(self.counts)
        corners, heights = np.stack([self.starts, self.ends], 1), np.stack([total - self.counts, total], 1)
        return np.asarray(np.diff(np.interp(edges, corners.ravel(), heights.ravel(), left=0)))


class Statistics:
    """Every fourth sample has a histogram of its own, on which ranges that were chosen from the others are tried."""

    def __init__(self) -> None:
        self.channel_low: Array = np.array(np.inf)
        self.channel_high: Array = np.array(-np.inf)
        self._counts = np.zeros((2, BINS), np.int64)
        self._sum: Array = np.array(0.0)
        self._samples = 0

    @property
    def extremes(self) -> Range:
        return float(self.channel_low.min(initial=0)), float(self.channel_high.max(initial=0))

    @property
    def channel_mean(self) -> Array:
        return self._sum / self._samples

    def histogram(self, *, chosen_from: bool = True, tried_on: bool = True) -> Histogram:
        return Histogram.of(self._counts[[chosen_from, tried_on]].sum(0), *self.extremes)

    def add(self, values: Array) -> None:
        self._samples += 1
        some = values.ravel()[:: THINNING if values.size > THINNED_FROM else 1]
        bins = some.view(np.uint32) >> DROPPED_BITS
        self._counts[int(self._samples % TRIAL_EVERY == 0)] += np.bincount(bins, minlength=BINS)

        # Channels are second in a feature map, and last where a matrix product reads them.
        channels = np.moveaxis(np.atleast_1d(values), 1 if values.ndim == 4 else -1, 0)
        channels = channels.reshape(len(channels), -1)
        self.channel_low = np.minimum(self.channel_low, channels.min(1))
        self.channel_high = np.maximum(self.channel_high, channels.max(1))
        self._sum = self._sum + channels.mean(1)


def gather(model: ModelProto, tensors: Iterable[str], feed: Iterable[Tensors], count: int) -> dict[str, Statistics]:
    found = {name: Statistics() for name in tensors}
    for number, values in enumerate(activations(model, list(found), tracked(feed, "calibrating", count)), 1):
        for name, statistics in found.items():
            if values[name].size:
                statistics.add(values[name])
            if not np.isfinite(statistics.extremes).all():
                raise BuildError(
                    f"The float model computes NaN or infinity in {name!r} for calibration sample {number}.",
                    "Check `scale`, `mean` and `std`, or `cut` the model before that tensor.",
                )
    return found
