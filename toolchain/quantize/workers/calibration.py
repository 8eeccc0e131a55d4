"""Activation ranges from Neural Compressor's calibrators, in constant memory and alike on any CPU."""

import runpy
from functools import cache
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.data.workers.feed import Feed, pixel_ranges
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.grids import Range, snapped
from toolchain.quantize.workers.selection import int8_nodes, is_fused, touched_by
from toolchain.quantize.workers.statistics import Histogram, Statistics, gather
from toolchain.records.scheme import PORTABLE

BINS = {"percentile": 2048, "kl": 1024}
KL_LEVELS = 256


class Calibration:
    """The statistics of every tensor that may be rounded, from which any calibrator can choose ranges."""

    def __init__(self, model: ModelProto, feed: Feed, *, inside_layers: bool = True) -> None:
        """Runs the model. Without `inside_layers`, what a ReLU reads gets no histogram, since it is seldom rounded."""
        index = Index(model.graph)
        int8 = int8_nodes(model.graph, index, set())
        touched = touched_by(int8, model.graph)
        histograms = {name for name in touched if inside_layers or not is_fused(name, index, PORTABLE, int8)}
        self.statistics = gather(model, touched, feed, len(feed), histograms=histograms)
        self._ranges: dict[str, dict[str, Range]] = {}
        self._pixels = pixel_ranges(feed.contract)

    def ranges(self, method: str) -> dict[str, Range]:
        """Gives each tensor's range by one of Neural Compressor's calibrators."""
        if method not in self._ranges:
            tensors = tracked(self.statistics.items(), f"choosing ranges ({method})", len(self.statistics))
            found = {name: calibrated_range(method, each, each.histogram()) for name, each in tensors}
            self._ranges[method] = found | self._pixels
        return self._ranges[method]


def calibrated_range(method: str, statistics: Statistics, histogram: Histogram) -> Range:
    """Asks one of Neural Compressor's calibrators for a tensor's range.

    They are given summaries. Left alone they would hold every activation, or shift their bins as they go.
    """
    module = _calibrators()
    low, high = statistics.extremes
    if method == "minmax" or not histogram.counts.size:
        calibrator = module.MinMaxCalibrator()
        calibrator.collect(np.array([low, high]))
        return snapped(*calibrator.calib_range)

    reach = max(-low, high)
    edges = np.linspace(-reach, reach, BINS[method] + 1)
    counts = np.ceil(histogram.between(edges) - 1e-6).astype(np.int64)
    calibrator = module.KLCalibrator(BINS["kl"], KL_LEVELS) if method == "kl" else module.PercentileCalibrator()
    # It would make a collector of its own on its first call. Ours is full already.
    assert calibrator.collector is None
    calibrator.collector = SimpleNamespace(histogram=(counts, edges, low, high, reach), collect_data=lambda _: None)
    calibrator.collect(None)
    chosen_low, chosen_high = calibrator.calib_range
    return snapped(float(chosen_low), float(chosen_high))


@cache
def _calibrators() -> SimpleNamespace:
    """Loads the calibrators' module by itself. It needs nothing of its package, which takes three seconds to import."""
    path = distribution("neural-compressor").locate_file("neural_compressor/adaptor/ox_utils/calibrator.py")
    module = SimpleNamespace(**runpy.run_path(str(path), init_globals={"sum": _sum_of_array}))
    assert module.sum is _sum_of_array, "the module has a `sum` of its own"
    assert "sum" in module.KLCalibrator.get_kl_threshold.__code__.co_names, "KL no longer calls `sum`"
    assert {"histogram", "collect_data"} <= vars(module.HistogramCollector).keys(), "its collector has changed"
    return module


def _sum_of_array(counts: Array) -> int:
    """Stands in for Python's `sum`, which KL calls on 200,000 slices for each tensor. A list adds up sooner."""
    return int(sum(counts.tolist()))
