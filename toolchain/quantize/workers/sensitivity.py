"""How much each layer costs in accuracy when it alone is int8."""

from collections.abc import Mapping, Sequence

import numpy as np

from toolchain.engine.worker import tracked
from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.proxy_loss import ProxyLoss
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.quantize.workers.statistics import Statistics

SAMPLES = 6
AFFORDABLE_MACS = 3e11  # for all measurements together: work, not time, so that every machine does the same
FEWEST, MOST = 12, 64


def suspects(candidate: Candidate, statistics: Mapping[str, Statistics], effort: float) -> list[str]:
    """As many layers as we can afford to measure: first those whose channels get the fewest steps."""
    graph, index = candidate.floats.graph, Index(candidate.floats.graph)

    def coarseness(tensor: str) -> float:
        if tensor not in statistics or tensor not in candidate.encodings.grids:
            return 0.0
        low, high = candidate.encodings.grids[tensor].range
        spans = (statistics[tensor].channel_high - statistics[tensor].channel_low).astype(np.float64)
        return round(float(np.mean(np.minimum((high - low) / spans[spans > 0], 255))), 1) if spans.any() else 0.0

    layers = [
        node for node in graph.node if node.op_type in WEIGHTED and node.name in candidate.encodings.integer_nodes
    ]
    layers.sort(key=lambda node: -max(map(coarseness, (*node.input[:2], node.output[0]))))
    affordable = AFFORDABLE_MACS / (SAMPLES * max(1, sum(macs_of(node, index) for node in graph.node)))
    return [node.name for node in layers[: int(effort * np.clip(affordable, FEWEST, MOST))]]


def measure(candidate: Candidate, layers: Sequence[str], proxy: ProxyLoss) -> dict[str, float]:
    """The worst first."""
    every = {node.name for node in candidate.floats.graph.node if node.op_type in WEIGHTED}
    losses = {
        layer: proxy.estimate(candidate.leaving_in_float(*every - {layer}), SAMPLES).loss
        for layer in tracked(layers, "measuring layers", len(layers))
    }
    return dict(sorted(losses.items(), key=lambda pair: -pair[1]))
