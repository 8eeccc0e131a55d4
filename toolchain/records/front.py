"""front.json: the ways to build a model for one chip, of which none is both dearer and less accurate than another."""

from dataclasses import field

from toolchain.records.codec import Record
from toolchain.records.cost import Unit

WIDEST_BOUND = 1.5  # times the good loss
# A saving within an estimate's error is no reason to give up accuracy. So a point that loses all that is good must
# save this share of float's cost, and one that loses less, so much less.
LEAST_SAVING = 0.15


def is_good(*, loss: float, bound: float, good_loss: float) -> bool:
    """Tells whether a loss is good, and rests on enough samples that it cannot well be much worse."""
    return loss <= good_loss and bound <= WIDEST_BOUND * good_loss


class Point(Record, kw_only=True):
    """One way to build a model. Its losses come from calibration samples, never from the validation set."""

    name: str  # unique in its front, such as "int8 with 3 layers in float"
    precision: str
    cost: float  # on the chip, as the cost model prices its graph
    host_cost: float = 0.0  # of its tail
    loss: float = 0.0  # on the samples held apart
    loss_bound: float = 0.0
    float_mac_share: float = 0.0
    moves: list[str] = field(default_factory=list)  # what sets it apart from plain int8
    prefix: str | None = None  # of its files' names. None for the float model, which has none here

    @property
    def total_cost(self) -> float:
        return self.cost + self.host_cost


class Front(Record, file="front.json", kw_only=True):
    unit: Unit
    good_loss: float | None  # None if no loss was measured, as without recovery. There is then one quantized point
    points: list[Point]  # the quantized ones, the cheapest first. There is at least one
    unquantized: Point | None = None  # the whole model in float, if the chip has float

    def best(self, *, may_be_float: bool, most_cost: float | None = None) -> Point:
        """Chooses the cheapest point that holds. If none does, it is the most accurate one within `most_cost`."""
        points = self.choices(may_be_float=may_be_float)
        affordable = [point for point in points if most_cost is None or point.cost <= most_cost]
        candidates = affordable or points[:1]
        return next((point for point in candidates if self.holds(point)), candidates[-1])

    def choices(self, *, may_be_float: bool) -> list[Point]:
        """Lists the points that can be released, the cheapest first. Each is more accurate than the one before."""
        if self.unquantized is None or not may_be_float:
            return self.points
        whole = self.unquantized.total_cost
        cheaper = [point for point in self.points if point.total_cost < whole * (1 - self._least_saving(point))]
        return [*cheaper, self.unquantized]

    def holds(self, point: Point) -> bool:
        return self.good_loss is None or is_good(loss=point.loss, bound=point.loss_bound, good_loss=self.good_loss)

    def _least_saving(self, point: Point) -> float:
        return LEAST_SAVING * min(point.loss / self.good_loss, 1) if self.good_loss else 0.0
