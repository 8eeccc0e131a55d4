"""What each channel of a feature map holds in the float model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.index import giving
from toolchain.onnx_graph.runtime import Session

BINS = 28
REACH = 4.0  # of the bins, in the logarithm of deviations from the mean
MOST_PIXELS = 2048  # that are counted of one sample, about
EXTREME_WEIGHT = 1e-4  # of a channel's lowest and highest value, which so few pixels would miss
HEADROOM = 1.5  # by which unseen images may go beyond those


@dataclass(frozen=True, kw_only=True)
class Channels:
    """A value for each channel. A tensor that is neither a feature map nor a matrix counts as one channel."""

    low: Array  # these two allow for unseen samples
    high: Array
    mean: Array
    deviation: Array
    # The outputs' relative squared error, for an error of variance one in this channel:
    to_noise: Array  # if it differs from pixel to pixel
    to_shift: Array  # if it is the same all over a sample

    @property
    def sensitivity(self) -> Array:
        """To rounding, which lies between the two: neighbouring pixels are often alike, and then err alike."""
        return np.asarray(np.sqrt(self.to_noise) * np.sqrt(np.maximum(self.to_noise, self.to_shift)))


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """A row of values for each channel, with the share of the pixels that each stands for."""

    values: Array
    weights: Array

    def mean_of(self, results: Array) -> Array:
        """Averages a function of `values` for each channel."""
        return np.asarray(np.einsum("...cv,cv->...c", results, self.weights))

    @property
    def deviation(self) -> Array:
        centred = self.values - self.mean_of(self.values)[:, None]
        return np.asarray(np.sqrt(self.mean_of(centred**2)))


def distributions(model: ModelProto, maps: Mapping[str, Channels], feed: Iterable[Tensors]) -> dict[str, Distribution]:
    """Runs the float model, and gives the distribution of each of these feature maps."""
    if not maps:
        return {}
    histograms = {name: _Histogram(channels) for name, channels in maps.items()}
    for outputs in Session(giving(model, maps)).outputs_for(feed):
        for name, values in outputs.items():
            histograms[name].add(values)
    return {name: each.distribution() for name, each in histograms.items()}


class _Histogram:
    """A histogram for each channel. Its bins widen away from the mean, since hard channels have long tails."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._counts = np.zeros((len(channels.mean), BINS))
        self._sums = np.zeros_like(self._counts)

    def add(self, feature_map: Array) -> None:
        rows = feature_map.swapaxes(0, 1).reshape(len(self._counts), -1)
        rows = rows[:, :: rows.shape[1] // MOST_PIXELS | 1]  # an odd stride does not keep to a few columns
        standard = (rows - self._channels.mean[:, None]) / (self._channels.deviation[:, None] + 1e-9)
        places = np.copysign(np.log1p(np.abs(standard)), standard) / REACH
        bins = ((places + 1) * (BINS / 2)).clip(0, BINS - 1).astype(np.int64)
        cells = (bins + BINS * np.arange(len(rows))[:, None]).ravel()
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(-1, BINS)
        self._sums += np.bincount(cells, rows.ravel(), minlength=self._counts.size).reshape(-1, BINS)

    def distribution(self) -> Distribution:
        channels = self._channels
        centres = np.where(self._counts > 0, self._sums / self._counts.clip(min=1), channels.mean[:, None])
        extremes = (channels.mean + HEADROOM * (end - channels.mean) for end in (channels.low, channels.high))
        values = np.column_stack([centres, *extremes])
        shares = self._counts / self._counts.sum(1, keepdims=True) * (1 - 2 * EXTREME_WEIGHT)
        weights = np.column_stack([shares, np.full((len(shares), 2), EXTREME_WEIGHT)])
        return Distribution(values=values.astype(np.float32), weights=weights.astype(np.float32))
