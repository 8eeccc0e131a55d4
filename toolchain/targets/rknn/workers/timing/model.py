"""The cost model of Rockchip's chips, which prices a graph in milliseconds with no compiler."""

import math
from collections.abc import Set
from functools import lru_cache, partial

from onnx import GraphProto

from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.records.cost import LayerCost
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.rates.hardware import REMEMBERED_LAYERS
from toolchain.targets.rknn.speed import Rates
from toolchain.targets.rknn.workers.timing.operations import RESHAPING
from toolchain.targets.rknn.workers.timing.prediction import predict_layers

# Round figures for four Cortex-A76 cores in float32. No board's measurement stands behind them.
HOST_NS_PER_NODE = 2000
HOST_NS_PER_VALUE = 0.4
HOST_NS_PER_EXPONENTIAL = 1.0
HOST_NS_PER_MAC = 0.03
EXPONENTIAL = ("Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Exp", "Log", "Pow", "Erf", "Gelu", "Softplus")


class Rockchip:
    """A cost model with one chip's rates."""

    def __init__(self, block_bytes: int, **rates: float) -> None:
        self._block_bytes = block_bytes
        self._price = lru_cache(maxsize=REMEMBERED_LAYERS)(partial(price, rates=Rates(**rates)))

    def layers(self, graph: GraphProto, integer_nodes: Set[str]) -> list[LayerCost]:
        """Prices each layer that the compiler would make of a graph."""
        return [self._price(layer) for layer in predict_layers(graph, integer_nodes, self._block_bytes)]

    def on_host(self, tail: GraphProto) -> float:
        """Estimates the milliseconds that a tail takes on the chip's CPU."""
        index = Index(tail)
        nanoseconds = 0.0
        for node in tail.node:
            if node.op_type in RESHAPING:
                continue
            values = sum(math.prod(size or 1 for size in index.shape(name)) for name in node.output)
            per_value = HOST_NS_PER_EXPONENTIAL if node.op_type in EXPONENTIAL else HOST_NS_PER_VALUE
            nanoseconds += HOST_NS_PER_NODE + values * per_value + macs_of(node, index) * HOST_NS_PER_MAC
        return nanoseconds / 1e6
