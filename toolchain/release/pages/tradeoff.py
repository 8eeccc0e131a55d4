"""What the report's plot of accuracy against time shows for one variant."""

from dataclasses import dataclass, field
from typing import Literal

from toolchain.records.front import Front, Point
from toolchain.records.report import VariantResult


@dataclass(frozen=True, kw_only=True)
class Mark:
    """One way to build the model."""

    name: str
    precision: str
    cost: float  # on the chip
    host_cost: float = 0.0
    loss: float
    loss_bound: float
    moves: list[str] = field(default_factory=list)
    is_float: bool = False
    is_built: bool = False

    @property
    def total_cost(self) -> float:
        return self.cost + self.host_cost


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    marks: list[Mark]  # the cheapest first
    in_ms: bool  # or else costs are work, as multiples of the cheapest mark's
    judged_on: Literal["calibration", "validation"]
    good_loss: float
    built_cost: float | None  # where to point at. What was built need not be one of the marks

    @property
    def steps(self) -> list[Mark]:
        """The marks that are more accurate than every cheaper one."""
        steps: list[Mark] = []
        for mark in self.marks:
            if not steps or mark.loss < steps[-1].loss:
                steps.append(mark)
        return steps


def tradeoff_of(result: VariantResult) -> Tradeoff | None:
    """Gives the front that the search found, or else the built file beside float16. None if there was no choice."""
    if result.front is not None and result.front.good_loss is not None:
        return _of_front(result, result.front, result.front.good_loss)
    return _beside_float16(result)


def _of_front(result: VariantResult, front: Front, good_loss: float) -> Tradeoff | None:
    points = [*front.points, front.unquantized] if front.unquantized else front.points
    in_ms = front.unit == "ms"
    if len(points) == 1 and not in_ms:
        return None
    scale = 1.0 if in_ms else 1 / (min(point.total_cost for point in points) or 1)

    def mark_of(point: Point) -> Mark:
        return Mark(
            name=point.name,
            precision=point.precision,
            cost=point.cost * scale,
            host_cost=point.host_cost * scale,
            loss=max(point.loss, 0),
            loss_bound=max(point.loss_bound, point.loss, 0),
            moves=point.moves,
            is_float=point is front.unquantized,
            is_built=point.name == result.point,
        )

    marks = sorted(map(mark_of, points), key=lambda mark: mark.total_cost)
    off_the_front = result.estimated_ms if in_ms else None
    return Tradeoff(
        marks=marks,
        in_ms=in_ms,
        judged_on="calibration",
        good_loss=good_loss,
        built_cost=next((mark.total_cost for mark in marks if mark.is_built), off_the_front),
    )


def _beside_float16(result: VariantResult) -> Tradeoff | None:
    if result.estimated_ms is None or result.float16_ms is None or result.precision == "float16":
        return None
    if result.precision is None or result.drop_interval is None or result.max_drop is None:
        return None
    built = Mark(
        name=result.precision,
        precision=result.precision,
        cost=result.estimated_ms,
        loss=max(result.drop, 0),
        loss_bound=max(result.drop_interval[1], 0),
        is_built=True,
    )
    float16 = Mark(
        name="float16, taken to lose nothing",
        precision="float16",
        cost=result.float16_ms,
        loss=0.0,
        loss_bound=0.0,
        is_float=True,
    )
    return Tradeoff(
        marks=sorted([built, float16], key=lambda mark: mark.cost),
        in_ms=True,
        judged_on="validation",
        good_loss=result.max_drop,
        built_cost=built.cost,
    )
