"""Activation ranges from Neural Compressor's calibrators, in constant memory and alike on any CPU."""

import runpy
from functools import cache
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
from onnx import ModelProto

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
    def __init__(self, model: ModelProto, feed: Feed, *, inside_layers: bool = True) -> None:
        """Without `inside_layers`, what a ReLU reads gets no histogram, since it is hardly ever rounded."""
        index = Index(model.graph)
        int8 = int8_nodes(model.graph, index, set())
        touched = touched_by(int8, model.graph)
        histograms = {name for name in touched if inside_layers or not is_fused(name, index, PORTABLE, int8)}
        self.statistics = gather(model, touched, feed, len(feed), histograms=histograms)
        self._ranges: dict[str, dict[str, Range]] = {}
        self._pixels = pixel_ranges(feed.contract)

    def ranges(self, method: str) -> dict[str, Range]:
        if method not in self._ranges:
            tensors = tracked(self.statistics.items(), f"choosing ranges ({method})", len(self.statistics))
            found = {name: calibrated_range(method, each, each.histogram()) for name, each in tensors}
            self._ranges[method] = found | self._pixels
        return self._ranges[method]


def calibrated_range(method: str, statistics: Statistics, histogram: Histogram) -> Range:
    """The calibrators are given summaries. Left alone they hold every activation, or shift their bins as they go."""
    calibrator = _calibrators()
    low, high = statistics.extremes
    if method == "minmax" or not histogram.counts.size:
        chooser = calibrator.MinMaxCalibrator()
        chooser.collect(np.array([low, high]))
        return snapped(*chooser.calib_range)

    reach = max(-low, high)
    edges = np.linspace(-reach, reach, BINS[method] + 1)
    counts = np.ceil(histogram.between(edges) - 1e-6).astype(np.int64)
    chooser = calibrator.KLCalibrator(BINS["kl"], KL_LEVELS) if method == "kl" else calibrator.PercentileCalibrator()
    chooser.collector = SimpleNamespace(histogram=(counts, edges, low, high, reach), collect_data=lambda _: None)
    chooser.collect(None)
    return snapped(*map(float, chooser.calib_range))


@cache
def _calibrators() -> SimpleNamespace:
    """Their module by itself. It needs nothing of its package, which takes three seconds to import."""
    path = distribution("neural-compressor").locate_file("neural_compressor/adaptor/ox_utils/calibrator.py")
    # KL calls Python's `sum` on 200,000 slices for each tensor, and a list's numbers add up sooner than an array's.
    return SimpleNamespace(**runpy.run_path(str(path), {"sum": lambda counts: sum(counts.tolist())}))
