"""Made-up results with estimated times, for what prints and draws them."""

from dataclasses import replace

from toolchain.records.artifact import Estimates
from toolchain.records.cost import LayerCost, Timing
from toolchain.records.front import Front, Point
from toolchain.records.manifest import ProjectName
from toolchain.records.report import VariantResult
from toolchain.release.pages.facts import Facts

TIMING = Timing(
    basis="They come from a formula that was off by up to 15% on boards' logs.",
    error=0.15,
    costliest=[
        LayerCost(name="/backbone/stem/conv/Conv", operator="ConvSwish", cost=1.8, reason="looking up its activation"),
        LayerCost(name="/head/Softmax", operator="Softmax", cost=0.6, reason="memory traffic, in float16"),
    ],
)
FRONT = Front(
    unit="ms",
    good_loss=0.03,
    points=[
        Point(name="plain int8", precision="int8", cost=9.8, loss=0.62, loss_bound=0.7),
        Point(name="equalised int8", precision="int8", cost=10.0, loss=0.09, loss_bound=0.12, moves=["equalising"]),
        Point(name="2 layers in float", precision="int8", cost=11.0, loss=0.02, loss_bound=0.028, moves=["a", "b"]),
        Point(name="9 layers in float", precision="int8", cost=12.8, loss=0.008, loss_bound=0.011),
    ],
    unquantized=Point(name="float16", precision="float16", cost=14.3),
)
IN_INT8 = VariantResult(
    model="net",
    target="rknn",
    variant="rknn-rk3588",
    status="passed",
    precision="int8",
    evidence="simulator",
    accuracy="kept",
    metric="map",
    samples=128,
    reference=0.338,
    value=0.334,
    max_drop=0.02,
    drop_interval=(-0.002, 0.011),
    decisive=True,
    float_mac_share=0.04,
    accelerated_mac_share=1.0,
    estimates=Estimates(cycles=5_532_317, weight_bytes=2_700_000, internal_bytes=4_900_000),
    estimated_ms=11.2,
    float16_ms=14.3,
    timing=TIMING,
    front=FRONT,
    point="2 layers in float",
)
IN_FLOAT16 = replace(
    IN_INT8,
    precision="float16",
    float_mac_share=1.0,
    estimated_ms=14.3,
    front=replace(FRONT, points=FRONT.points[:2]),
    point="float16",
)
UNTIMED = replace(IN_INT8, estimated_ms=None, float16_ms=None, timing=None, front=None, point=None)


def facts_of(*results):
    planned = [(each.model, each.variant) for each in results]
    return Facts(ProjectName("doorbell", "1.0"), planned=planned, results=list(results))
