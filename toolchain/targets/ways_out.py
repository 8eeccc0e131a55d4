"""What could be changed when a variant fails its gate. `fallback` tries these, and without it they are printed."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import field

from toolchain.config.schema import Model
from toolchain.config.toml_text import toml_document
from toolchain.quantize.choice import Choice
from toolchain.records.codec import Json
from toolchain.records.front import Point
from toolchain.records.frozen import Frozen
from toolchain.records.score import Score

MARGIN = 0.02  # a compiler counts the share in float a little differently


class WayOut(Frozen):
    """A change of settings that may pass where a variant failed its gate."""

    name: str
    options: Json = field(default_factory=dict)  # changes to the target's table
    quantize: Json = field(default_factory=dict)  # and to the model's `quantize` table
    variant: str | None = None  # the variant that those options make, if it has another name
    advice_only: bool = False  # it takes too long for `fallback` to try unasked

    @property
    def quantizes_again(self) -> bool:
        """Whether it makes another quantization of the float model, unlike choosing one that exists."""
        return bool(self.quantize.keys() - {"point"} or self.options.keys() & {"all_int8", "quantizer"})

    def suits(self, failed: Score) -> bool:
        """Says whether this change could mend that failure."""
        if failed.misses_max_ms or self.name == failed.precision:
            return False
        if self.name == "float16":
            return _float16_suits(failed)
        if failed.source.quantized and (self.quantizes_again or self.name == "int16"):
            return False
        if failed.source.has_integer_layers and self.name == "float32" and failed.precision == "int8":
            return False  # it would be the same graph
        # Recovery cannot try harder where it has not run, as on too few images.
        return "effort" not in self.quantize or failed.recovery is not None

    def tables(self, target: str) -> Json:
        """Returns the changes, by the name of the model's table that they go in."""
        tables = {"quantize": self.quantize, target: self.options}
        return {name: keys for name, keys in tables.items() if keys}


def pinning(key: str, point: str) -> WayOut:
    """Returns the way out that pins a variant to one point of its front."""
    return WayOut(point, quantize={"point": {key: point}})


def by_recovery(model: Model, *, has_float: bool, all_int8: bool = False) -> Iterator[WayOut]:
    """Lists the ways to a better front, for a variant that is made from `quantized`."""
    settings = model.quantize
    if settings.tuning or settings.point:  # another front might lack the point that is pinned
        return
    if not settings.recover:
        yield WayOut("recovery", quantize={"recover": True})
        return
    if has_float and all_int8:
        yield WayOut("more float", options={"all_int8": False})
    harder: dict[str, object] = {"effort": "high"}
    budget = round(model.gate.max_float_share - MARGIN, 2)
    if has_float and not all_int8 and budget > (settings.float_budget or 0):
        harder["float_budget"] = budget
    if settings.effort != "high" or "float_budget" in harder:
        yield WayOut("a wider search", quantize=harder, advice_only=True)


def along_the_front(choice: Choice | None, failed: Score) -> list[WayOut]:
    """Lists the points that might pass where the built one failed, from the nearest. All are within `max_ms`."""
    return [pinning(choice.key, point.name) for point in next_points(choice, failed)] if choice else []


def next_points(choice: Choice, failed: Score) -> list[Point]:
    """Returns the points that might pass where the built one failed, and that keep within `max_ms`."""
    return [point for point in _further_points(choice, failed) if _is_in_time(point, failed)]


def too_slow_to_help(choice: Choice | None, failed: Score) -> Point | None:
    """Finds the next more accurate point, if only `max_ms` rules it out."""
    if choice is None or failed.misses_max_ms:
        return None
    return next((point for point in _further_points(choice, failed) if not _is_in_time(point, failed)), None)


def expected_ms(point: Point, built: Score) -> float | None:
    """Estimates a point's time from that of the file that was built, and the ratio of their costs."""
    own = built.built_point
    if own is None or not own.cost or built.estimated_ms is None:
        return None
    return built.estimated_ms * point.cost / own.cost


def lines_to_paste(ways: Sequence[WayOut], model: str, target: str) -> Iterator[str]:
    """Yields the lines of models.toml for each way out."""
    for way in ways:
        yield f"For {way.name}, set in models.toml:"
        tables = toml_document({"models": {model: way.tables(target)}})
        yield textwrap.indent(tables.replace("\n\n", "\n").rstrip(), "  ")


def _float16_suits(failed: Score) -> bool:
    if failed.float16_obstacle:
        return False
    return failed.max_ms is None or failed.float16_ms is None or failed.float16_ms <= failed.max_ms


def _further_points(choice: Choice, failed: Score) -> list[Point]:
    front = failed.front
    built = failed.built_point
    if front is None or built is None:
        return []
    if failed.misses_max_ms:
        points = [point for point in reversed(front.points) if point.cost < built.cost]
    elif built == front.unquantized:  # as when it overflows on the validation set alone
        points = [choice.point(front)]
    else:
        may_be_float = choice.may_be_float and _float16_suits(failed)
        worthwhile = front.choices(may_be_float=may_be_float)
        points = [point for point in front.points[front.points.index(built) + 1 :] if point in worthwhile]
    most_float = choice.subject.model.gate.max_float_share
    return [point for point in points if point.float_mac_share <= most_float]


def _is_in_time(point: Point, failed: Score) -> bool:
    if failed.max_ms is None:
        return True
    expected = expected_ms(point, failed)
    return expected is not None and expected <= failed.max_ms
