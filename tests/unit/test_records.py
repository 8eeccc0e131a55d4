"""Records: how they are built, and how they come back from JSON."""

from dataclasses import FrozenInstanceError, field, replace
from typing import Literal

import pytest

from toolchain.records.codec import Record, RecordError


class Point(Record):
    x: int
    y: int = 0
    tags: list[str] = field(default_factory=list)


def test_a_record_is_built_as_a_frozen_dataclass_is():
    assert Point(1, 2) == Point(y=2, x=1) == replace(Point(1), y=2)
    assert Point(1).tags is not Point(1).tags
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2


@pytest.mark.parametrize(
    ("positional", "named"), [((), {}), ((1,), {"x": 1}), ((1, 2, [], 4), {}), ((1,), {"z": 1})], ids=str
)
def test_a_record_refuses_fields_that_are_missing_repeated_or_unknown(positional, named):
    with pytest.raises(TypeError, match="Point"):
        Point(*positional, **named)


class Shape(Record):
    kind: Literal["line", "ring"]
    points: tuple[Point, ...]
    widths: float | dict[str, float] | None = None


def test_a_record_comes_back_from_its_json():
    shape = Shape("ring", (Point(1), Point(2, 3, ["a"])), {"outer": 1.5})
    assert Shape.from_json(shape.to_json()) == shape


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"kind": "dot", "points": []}, "in `kind`, 'dot' is not"),
        ({"kind": "line", "points": [{"x": "1"}]}, "in `points`, in `x`, '1' is not int"),
        ({"kind": "line", "points": 3}, "3 is not tuple"),
        ({"kind": "line", "points": [], "widths": {"outer": "wide"}}, "'wide' is not float"),
        ({"kind": "line", "points": [], "width": 1}, "may mean `widths`"),
        ({"kind": "line"}, "`points` is missing"),
    ],
)
def test_json_that_does_not_fit_names_its_field(written, words):
    with pytest.raises(RecordError, match=words):
        Shape.from_json(written)
