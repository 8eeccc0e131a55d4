"""What a graph costs on a target: the cost model that a target names, and the prices that it gives."""

from collections.abc import Iterable
from dataclasses import field, replace
from typing import Literal

from toolchain.records.codec import Json, Record, Symbol

Unit = Literal["ms", "work"]  # work is in multiply-adds, and says only which of two graphs is the cheaper
COSTLIEST = 10  # the layers that a Timing names


class Pricing(Record, kw_only=True):
    """Names a target's `CostModel`. Variants with equal pricings and equal schemes share one search."""

    name: str  # in the names of tasks
    model: Symbol  # a `module:class` that is a CostModel
    settings: Json = field(default_factory=dict)  # its keyword arguments
    unit: Unit = "work"
    float_precision: str = "float16"  # in which the chip runs what is not quantized


class LayerCost(Record, kw_only=True):
    """One layer as the chip runs it, which may be several nodes of the graph, or a conversion between two."""

    name: str
    operator: str
    cost: float
    reason: str  # what bounds it, for a person to read, such as "memory traffic, in float16"
    cycles: int = 0  # as the chip's compiler counts them, if it does
    read_bytes: int = 0  # likewise, with the weights


class Timing(Record, kw_only=True):
    """What stands behind an `estimated_ms`. Nothing here was measured on the user's board, unless `basis` says so."""

    basis: str  # a sentence on where the estimate comes from, and how far off it has been
    error: float | None = None  # as a share, at most, on the boards' logs. None if it was never compared with any
    rough: bool = False  # scaled from another chip's figures
    costliest: list[LayerCost] = field(default_factory=list)  # in milliseconds, the costliest first


def costliest(layers: Iterable[LayerCost]) -> list[LayerCost]:
    """Chooses the layers that a Timing names, and rounds their milliseconds for publishing."""
    chosen = sorted(layers, key=lambda layer: -layer.cost)[:COSTLIEST]
    return [replace(layer, cost=round(layer.cost, 4)) for layer in chosen]


# For a CPU, and for any target that names no cost model of its own.
WORK = Pricing(name="work", model=Symbol("toolchain.quantize.workers.work:Work"), float_precision="float32")
