"""The time of one row of a layer table: a fixed part, and the slowest of the things that the layer waits for."""

import math

from toolchain.records.cost import LayerCost
from toolchain.targets.rknn.rates import hardware
from toolchain.targets.rknn.rates.layer import CONVERSION, Layer
from toolchain.targets.rknn.speed import Rates

# The NPU reads these curves from a table, for which the compiler counts no cycles. No log has a hard-swish, but
# without this term the estimates fall far short of Rockchip's own times for PP-OCR, which is made of them.
LOOKED_UP = ("Swish", "Sigmoid", "Tanh", "Gelu", "Mish", "Softplus", "Elu")
REASONS = {
    "int8_us_per_kilocycle": "multiplying",
    "float16_us_per_kilocycle": "multiplying",
    "traffic_us_per_kb": "memory traffic",
    "lookup_ns_per_value": "looking up its activation function",
    "conversion_ns_per_value": "converting between int8 and float16",
    "softmax_ns_per_value": "its softmax, which is slow on the NPU",
    "normalization_ns_per_value": "normalizing, which is slow on the NPU",
    "cpu_us_per_kb": "running on the CPU",
}
MOSTLY_FIXED = "the fixed cost of starting a layer"
MOSTLY_PADDING = 0.5  # of the channels that the NPU works on. At most so many are real in a layer that is called narrow


def demands_of(layer: Layer) -> dict[str, float]:
    """Gives what the layer needs of each rate, by the rate's name. Their product is in microseconds."""
    if layer.device != "NPU":
        return {"cpu_us_per_kb": layer.read_kb}
    demands = {"traffic_us_per_kb": layer.read_kb + _written_kb(layer)}
    if layer.npu_cycles:
        rate = "float16_us_per_kilocycle" if layer.is_float else "int8_us_per_kilocycle"
        demands[rate] = layer.npu_cycles / 1000
    if layer.op == CONVERSION:
        demands["conversion_ns_per_value"] = hardware.stored_bytes(layer.result, value_bytes=1) / 1000
    elif "Softmax" in layer.op:
        demands["softmax_ns_per_value"] = math.prod(layer.result) / 1000
    elif "Attention" in layer.op:
        demands["softmax_ns_per_value"] = _scores(layer) / 1000
    elif layer.op.startswith("ex") and layer.op.endswith("Norm"):
        demands["normalization_ns_per_value"] = math.prod(layer.result) / 1000
    elif layer.op.endswith(LOOKED_UP):
        demands["lookup_ns_per_value"] = _looked_up(layer) / 1000
    return demands


def price(layer: Layer, rates: Rates) -> LayerCost:
    """Estimates a layer's time in milliseconds, and says what bounds it."""
    times = {rate: amount * getattr(rates, rate) for rate, amount in demands_of(layer).items()}
    slowest = max(times, key=times.__getitem__)
    return LayerCost(
        name=layer.label or layer.op,
        operator=layer.op,
        cost=(rates.layer_us + times[slowest]) / 1000,
        reason=_reason(layer, slowest) if times[slowest] > rates.layer_us else MOSTLY_FIXED,
        cycles=layer.cycles,
        read_bytes=round(1024 * layer.read_kb),
    )


def _reason(layer: Layer, rate: str) -> str:
    reason = REASONS[rate]
    if layer.device != "NPU" or layer.op == CONVERSION:
        return reason
    if layer.is_float:
        reason += ", in float16"
    if rate.endswith("kilocycle") and not _is_depthwise(layer) and len(layer.inputs[0]) == 4:
        channels = layer.inputs[0][1]
        if channels <= MOSTLY_PADDING * hardware.INPUT_CHANNELS_AT_ONCE:
            reason += f", where {channels} input channels cost as much as {hardware.INPUT_CHANNELS_AT_ONCE}"
    return reason


def _written_kb(layer: Layer) -> float:
    if layer.op == "Split":  # the table lists only its first result
        return layer.read_kb
    if layer.op == CONVERSION:  # its type is that of what it reads
        return hardware.stored_bytes(layer.result, value_bytes=1 if layer.is_float else 2) / 1024
    return hardware.stored_bytes(layer.result, layer.value_bytes) / 1024


def _looked_up(layer: Layer) -> int:
    """Counts the values that pass through the table, padding included. One in float16 counts twice."""
    if not layer.op.startswith("Conv"):
        return hardware.stored_bytes(layer.result, layer.value_bytes)
    if _is_depthwise(layer) and not layer.is_float:
        return hardware.padded_bytes(layer.result, layer.value_bytes, hardware.depthwise_channels(layer.block_bytes))
    return hardware.padded_bytes(layer.result, layer.value_bytes, layer.block_bytes)


def _is_depthwise(layer: Layer) -> bool:
    return len(layer.inputs) > 1 and hardware.is_depthwise(layer.inputs[1], layer.result)


def _scores(layer: Layer) -> int:
    """Counts the pairs of a query and a key. The table lists both as heads x channels x 1 x tokens."""
    queries, keys = layer.inputs[:2]
    return queries[0] * math.prod(queries[2:]) * math.prod(keys[2:])
