"""front.json: the ways to build a model for one chip, of which none is both dearer and less accurate than another."""

from dataclasses import field

from toolchain.records.codec import Record
from toolchain.records.cost import Unit

WIDEST_BOUND = 1.5  # times the good loss
# Against float, the more time a point saves, the more it may lose. A saving within an estimate's error buys little.
FAIR_SAVING = 0.2  # of float's cost, for which a point may lose all that is good
LEAST_SAVING = 0.02  # below which a loss that nobody has measured is not risked, and a search for a small one is idle
MOST_TOLERANCE = 1.4  # times the good loss, which is within chance of it on a few dozen samples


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
        """Chooses the cheapest quantized point that holds, or else the most accurate, among those within `most_cost`.

        Where it `may_be_float`, only points that are worth their loss count, and if there is none, float wins.
        """
        points = self.choices(may_be_float=may_be_float)
        if most_cost is not None:
            affordable = [point for point in points if point.cost <= most_cost]
            points = affordable or [point for point in self.points if point.cost <= most_cost] or self.points[:1]
        quantized = [point for point in points if point != self.unquantized] or points
        return next((point for point in quantized if self.holds(point)), quantized[-1])

    def choices(self, *, may_be_float: bool) -> list[Point]:
        """Lists the points that can be released, the cheapest first. Each is more accurate than the one before."""
        if self.unquantized is None or not may_be_float:
            return self.points
        return [*(point for point in self.points if self._beats(point, self.unquantized)), self.unquantized]

    def holds(self, point: Point) -> bool:
        return self.good_loss is None or is_good(loss=point.loss, bound=point.loss_bound, good_loss=self.good_loss)

    def _beats(self, point: Point, unquantized: Point) -> bool:
        if point.total_cost >= unquantized.total_cost:
            return False
        saving = 1 - point.total_cost / unquantized.total_cost
        if self.good_loss is None:
            return saving >= LEAST_SAVING
        tolerance = min(saving / FAIR_SAVING, MOST_TOLERANCE)
        return is_good(loss=point.loss, bound=point.loss_bound, good_loss=tolerance * self.good_loss)
