"""The times that an artifact states: its own, from the compiler's layer table, and that of the model in float16."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto

from toolchain.onnx_graph.index import with_shapes
from toolchain.records.artifact import ChipMapping
from toolchain.records.cost import LayerCost, Timing, costliest
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.rates.hardware import with_cycles
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.speed import Speed
from toolchain.targets.rknn.workers.layers import Table
from toolchain.targets.rknn.workers.timing.prediction import predict_layers


def with_times(
    mapping: ChipMapping, table: Table, *, chip: str, speed: Speed, floats: ModelProto | None
) -> ChipMapping:
    """Adds the estimates, if there are any for this chip. `floats` is None where the file itself is in float16."""
    if speed.factor is None:
        return mapping
    layers = table.layers if chip == "rk3588" else [with_cycles(layer, speed.block_bytes) for layer in table.layers]
    costs = _costs(layers, speed)
    if floats is None:
        float16_ms = _total(costs)
    elif CHIPS[chip].scheme.has_float:
        in_float = predict_layers(with_shapes(floats).graph, integer_nodes=frozenset(), block_bytes=speed.block_bytes)
        float16_ms = _total(_costs(in_float, speed))
    else:
        float16_ms = None
    timing = Timing(basis=speed.basis, error=speed.error, rough=speed.rough, costliest=costliest(costs))
    return replace(mapping, estimated_ms=_total(costs), float16_ms=float16_ms, timing=timing)


def _costs(layers: Sequence[Layer], speed: Speed) -> list[LayerCost]:
    assert speed.factor is not None
    priced = (price(layer, speed.rates) for layer in layers)
    return [replace(each, cost=each.cost * speed.factor) for each in priced]


def _total(costs: Sequence[LayerCost]) -> float:
    return round(sum(each.cost for each in costs), 3)
