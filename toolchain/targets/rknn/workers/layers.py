"""Reads the compiler's layer table: what runs where, in which type, and at what estimated cost."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from toolchain.errors import BuildError
from toolchain.records.artifact import ChipMapping, Estimates
from toolchain.targets.rknn.rates.layer import BOOKKEEPING, Layer, Shape, shapes_in

TITLE = "Network Layer Information Table"
NUMBERED = re.compile(r"\] +\d+ +\S")
# Only some chips have the column SparseRatio, and only some of their rows fill it.
ROW = re.compile(
    r"\] +\d+ +(?P<op>\w+) +(?P<dtype>\w+) +(?P<device>NPU|CPU|GPU) +(?P<inputs>\S+) +(?P<outputs>\S+) +"
    r"(?:\d+/(?P<npu_cycles>\d+)/(?P<cycles>\d+) +)?(?:[\d.]+% +)?(?:(?P<read_kb>\d+)\b *)?(?P<name>.*)"
)
MEMORY = re.compile(r"Total (Internal|Weight) Memory Size: ([\d.e+]+)KB")


@dataclass(frozen=True)
class Table:
    """The layers of a compiled file, and the compiler's totals."""

    layers: list[Layer]
    estimates: Estimates

    @property
    def on_cpu(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.device == "CPU"]

    def share(self, counts: Callable[[Layer], bool]) -> float:
        """Returns the share of the multiply-adds that these layers do."""
        return sum(each.macs for each in self.layers if counts(each)) / max(sum(each.macs for each in self.layers), 1)


def read_table(log: str) -> Table:
    """Reads the last layer table in the compiler's log, and the memory totals."""
    layers = read_layers(log)
    memory = {kind: round(1024 * float(size)) for kind, size in MEMORY.findall(log)}
    cycles = sum(layer.cycles for layer in layers)
    estimates = Estimates(cycles=cycles, weight_bytes=memory.get("Weight"), internal_bytes=memory.get("Internal"))
    return Table(layers, estimates)


def read_layers(log: str) -> list[Layer]:
    table = log.rpartition(TITLE)[2].partition("<<<<<<<<")[0] if TITLE in log else ""
    lines = list(filter(NUMBERED.search, table.splitlines()))
    rows = list(filter(None, map(ROW.search, lines)))
    if not rows or len(rows) < len(lines):
        raise BuildError("rknn-toolkit2 printed no layer table that can be read, so what runs on the NPU is unknown.")
    return [_layer(row) for row in rows if row["op"] not in BOOKKEEPING]


def chip_mapping(table: Table) -> ChipMapping:
    """Returns what artifact.json says of where the layers run."""
    return ChipMapping(
        layers=len(table.layers),
        cpu_layers=[str(layer) for layer in table.layers if layer.device != "NPU"],
        float_layers=[str(layer) for layer in table.layers if layer.is_float],
        accelerated_mac_share=round(1 - table.share(lambda layer: layer.device != "NPU"), 4),
        estimates=table.estimates,
    )


def _layer(row: re.Match[str]) -> Layer:
    inputs = shapes_in(row["inputs"])
    outputs = shapes_in(row["outputs"])
    return Layer(
        op=row["op"],
        dtype=row["dtype"],
        device=row["device"],
        name=row["name"].strip(),
        macs=_macs(row["op"], inputs, outputs),
        cycles=int(row["cycles"] or 0),
        npu_cycles=int(row["npu_cycles"] or 0),
        inputs=inputs,
        result=outputs[0] if outputs else (),
        read_kb=int(row["read_kb"] or 0),
    )


def _macs(op: str, inputs: tuple[Shape, ...], outputs: tuple[Shape, ...]) -> int:
    if len(inputs) < 2 or not outputs:
        return 0
    data = math.prod(inputs[0])
    weights = inputs[1]
    result = math.prod(outputs[0])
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
