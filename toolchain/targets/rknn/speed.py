"""How fast a Rockchip chip is taken to be: the rates that price a layer, and what is known of their error."""

from dataclasses import replace

from toolchain.records.codec import Record, Symbol
from toolchain.records.cost import Pricing

GRAPH_MODEL = Symbol("toolchain.targets.rknn.workers.timing.model:Rockchip")
# How many bytes of a pixel's channels an NPU writes at once. A layer with fewer wastes the rest of that block.
WIDE_BLOCK = 32
NARROW_BLOCK = 16


class Rates(Record, kw_only=True):
    """A layer takes `layer_us`, and the longest of the times that the other rates give for it."""

    layer_us: float
    int8_us_per_kilocycle: float
    float16_us_per_kilocycle: float
    traffic_us_per_kb: float
    lookup_ns_per_value: float
    conversion_ns_per_value: float
    softmax_ns_per_value: float
    normalization_ns_per_value: float
    cpu_us_per_kb: float


class Speed(Record, kw_only=True):
    """How a chip's milliseconds are estimated."""

    name: str  # of its pricing. Chips that have the same rates and blocks share one search
    rates: Rates
    block_bytes: int = WIDE_BLOCK
    factor: float | None  # turns a cost by `pricing` into this chip's milliseconds. None if that is not known
    basis: str = ""
    error: float | None = None
    rough: bool = False

    @property
    def pricing(self) -> Pricing:
        settings = self.rates.to_json() | {"block_bytes": self.block_bytes}
        return Pricing(name=self.name, model=GRAPH_MODEL, settings=settings, unit="ms")


# benchmarks/rockchip_rates.py prints every figure below, from other people's measurements.
RK3588_RATES = Rates(
    layer_us=9.63,
    int8_us_per_kilocycle=1.2,
    float16_us_per_kilocycle=1.58,
    traffic_us_per_kb=0.0786,
    lookup_ns_per_value=0.611,
    conversion_ns_per_value=0.511,
    softmax_ns_per_value=3.19,
    normalization_ns_per_value=2.16,
    cpu_us_per_kb=1.19,
)
RK3588_ERROR = 0.12

RK3588 = Speed(
    name="rockchip",
    rates=RK3588_RATES,
    factor=1.0,
    basis="Estimated from the compiler's layer table, for one NPU core at top clocks, by rates fitted to public logs "
    f"of YOLO detectors on RK3588 boards. It was within {RK3588_ERROR:.0%} of each log that was left out of the fit.",
    error=RK3588_ERROR,
)
# For chips that nobody has timed. The RK3588's rates still say which of two graphs is likely to be the faster.
WIDE = Speed(name=RK3588.name, rates=RK3588_RATES, factor=None)
NARROW = Speed(name="rockchip-narrow", rates=RK3588_RATES, block_bytes=NARROW_BLOCK, factor=None)


def scaled(family: Speed, factor: float) -> Speed:
    """Gives the speed of a chip on which whole models take so many times as long as on the RK3588."""
    basis = (
        f"A rough estimate: its layers at the RK3588's rates, times {factor:g}, which is the median ratio of "
        "Rockchip's own times for whole models on the two chips."
    )
    return replace(family, factor=factor, basis=basis, rough=True)
