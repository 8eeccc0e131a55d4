"""What the calibration samples do to a tensor: each channel's extremes and mean, and a histogram."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.channels import channel_axes, usual_axis
from toolchain.quantize.workers.extremes import Extremes
from toolchain.quantize.workers.grids import Range

# A value's bin is the top of its float32: its sign, its exponent and five bits. So no range must be known first.
DROPPED_BITS = 18
BINS = 1 << (32 - DROPPED_BITS)
THINNED_FROM = 50_000
THINNING = 7  # a prime, so that it falls in step with no row or channel
TRIAL_EVERY = 4
# The rows of a tensor's counts.
CHOSEN_FROM = 0
TRIED_ON = 1


@dataclass(frozen=True, kw_only=True)
class Channels:
    """A value for each channel of a tensor."""

    low: Array
    high: Array
    mean: Array
    headroom: float  # how many times further from its mean a channel may reach on unseen samples
    axis: int  # of the tensor, along which these lie

    @property
    def spans(self) -> Array:
        return np.asarray(self.high - self.low, np.float64)

    @property
    def extremes(self) -> Range:
        return float(self.low.min(initial=0)), float(self.high.max(initial=0))


@dataclass(frozen=True)
class Histogram:
    """How often a tensor's values fall in each bin that holds any, in order. Zero is always exact, and is left out."""

    starts: Array
    ends: Array
    counts: Array

    @classmethod
    def from_counts(cls, counts: Array, low: float, high: float) -> "Histogram":
        """Makes it from a count for every bin, of values that lie between `low` and `high`."""
        bins = np.flatnonzero(counts).astype(np.uint32)
        bins = bins[bins % (BINS // 2) > 0]
        first_bits = bins << DROPPED_BITS
        last_bits = ((bins + 1) << DROPPED_BITS) - 1
        edges = np.stack([first_bits, last_bits]).view(np.float32)
        starts, ends = np.sort(edges.astype(np.float64).clip(low, high), axis=0)
        order = np.argsort(starts)
        return cls(starts=starts[order], ends=ends[order], counts=counts[bins][order].astype(np.float64))

    @property
    def centres(self) -> Array:
        return np.asarray((self.starts + self.ends) / 2)

    def between(self, edges: Array) -> Array:
        """Spreads the counts over other bins."""
        total = np.cumsum(self.counts)
        corners = np.stack([self.starts, self.ends], 1)
        heights = np.stack([total - self.counts, total], 1)
        return np.asarray(np.diff(np.interp(edges, corners.ravel(), heights.ravel(), left=0)))


class Statistics:
    """The summary of one tensor, which grows a sample at a time.

    Every fourth sample has a histogram of its own, on which ranges that were chosen from the others are tried.
    """

    def __init__(self, *, with_histogram: bool, axis: int | None = None) -> None:
        """Starts empty. Without the `axis` of its channels, it takes the usual one."""
        self._axis = axis
        self._extremes = Extremes()
        self._sum: Array = np.array(0.0)
        self._counts = np.zeros((2, BINS if with_histogram else 0), np.int64)
        self._samples = 0

    @property
    def channels(self) -> Channels:
        mean = self._sum / max(1, self._samples)
        extremes = self._extremes
        return Channels(
            low=extremes.low,
            high=extremes.high,
            mean=mean,
            headroom=extremes.headroom(mean),
            axis=self._axis or 0,
        )

    @property
    def extremes(self) -> Range:
        return float(self._extremes.low.min(initial=0)), float(self._extremes.high.max(initial=0))

    @property
    def is_finite(self) -> bool:
        return not self._samples or all(map(math.isfinite, self.extremes))

    def histogram(self, *, chosen_from: bool = True, tried_on: bool = True) -> Histogram:
        """Gives the histogram of those samples. It is empty if none was asked for."""
        low, high = self.extremes
        return Histogram.from_counts(self._counts[[chosen_from, tried_on]].sum(0), low, high)

    def add(self, values: Array) -> None:
        self._samples += 1
        if self._counts.size:
            stride = THINNING if values.size > THINNED_FROM else 1
            bins = values.ravel()[::stride].view(np.uint32) >> DROPPED_BITS
            row = TRIED_ON if self._samples % TRIAL_EVERY == 0 else CHOSEN_FROM
            np.add.at(self._counts[row], bins, 1)

        if self._axis is None:
            self._axis = usual_axis(values.ndim)
        channels = np.moveaxis(np.atleast_1d(values), self._axis, 0)
        channels = channels.reshape(len(channels), -1)
        self._extremes.add(low=channels.min(1), high=channels.max(1), pixels=channels.shape[1])
        self._sum = self._sum + np.einsum("ij->i", channels) / channels.shape[1]


def gather(
    model: ModelProto, tensors: Iterable[str], feed: Iterable[Tensors], count: int, *, histograms: Collection[str]
) -> dict[str, Statistics]:
    """Runs as much of the float model as these tensors need. Only those in `histograms` get one."""
    axes = channel_axes(model.graph)
    found = {name: Statistics(with_histogram=name in histograms, axis=axes.get(name)) for name in tensors}
    samples = activations(model, list(found), tracked(feed, "calibrating", count), optimize=True)
    for number, values in enumerate(samples, 1):
        for name, statistics in found.items():
            if values[name].size:
                statistics.add(values[name])
            if not statistics.is_finite:
                raise BuildError(
                    f"The float model computes NaN or infinity in {name!r} for calibration sample {number}.",
                    "Check `scale`, `mean` and `std`, or `cut` the model before that tensor.",
                )
    return found
