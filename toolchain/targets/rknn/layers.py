"""Reads the compiler's layer table: what runs where, and in which type."""

import math
import re
from dataclasses import dataclass
from typing import Any

from toolchain.errors import BuildError

TITLE = "Network Layer Information Table"
ROW = re.compile(r"\] +\d+ +(\w+) +(\w+) +(NPU|CPU|GPU) +(\S+) +(\S+) +(?:\S+/\S+ +)?(?:\d+\b *)?(.*)")
BOOKKEEPING = ("InputOperator", "OutputOperator")


@dataclass(frozen=True)
class Layer:
    op: str
    dtype: str
    device: str
    name: str
    macs: int

    @property
    def is_float(self) -> bool:
        return "FLOAT" in self.dtype

    def __str__(self) -> str:
        return self.name or self.op


def read_layers(log: str) -> list[Layer]:
    if TITLE not in log:
        raise BuildError("rknn-toolkit2 printed no layer table, so what runs on the NPU is unknown.")
    table = log.rpartition(TITLE)[2].partition("<<<<<<<<")[0]
    rows = filter(None, map(ROW.search, table.splitlines()))
    return [
        Layer(op, dtype, device, name.strip(), _macs(op, _shapes(inputs), _shapes(outputs)))
        for op, dtype, device, inputs, outputs, name in (row.groups() for row in rows)
        if op not in BOOKKEEPING
    ]


def placement(layers: list[Layer]) -> dict[str, Any]:
    total = sum(layer.macs for layer in layers)
    in_float = sum(layer.macs for layer in layers if layer.is_float)
    elsewhere = sum(layer.macs for layer in layers if layer.device != "NPU")
    return {
        "layers": len(layers),
        "cpu_layers": [str(layer) for layer in layers if layer.device != "NPU"],
        "float_layers": [str(layer) for layer in layers if layer.is_float],
        "float_mac_share": round(in_float / max(total, 1), 4),
        "accelerated_mac_share": round(1 - elsewhere / max(total, 1), 4),
    }


def _shapes(text: str) -> list[list[int]]:
    return [[int(size) for size in shape.split(",")] for shape in re.findall(r"\(([\d,]+)\)", text)]


def _macs(op: str, inputs: list[list[int]], outputs: list[list[int]]) -> int:
    if len(inputs) < 2 or not outputs:
        return 0
    data, weights, result = math.prod(inputs[0]), inputs[1], math.prod(outputs[0])
    if op.startswith("ConvTranspose"):
        return data * math.prod(weights) // inputs[0][1]
    if op.startswith("Conv"):  # holds for depthwise weights too, which the table lists as 1 x C x H x W
        return result * math.prod(weights) // outputs[0][1]
    if "MatMul" in op or op == "Gemm":  # operands of M x K and K x N, and a result of M x N, in some order
        batch = outputs[0][0]
        return round(math.sqrt(data * math.prod(weights) * result / batch))
    if "Attention" in op:  # two products, each of tokens x tokens x channels
        return 2 * data * inputs[0][-1]
    return 0
