"""What a reader of labels gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolchain.records.classes import LabelShape


@dataclass(frozen=True)
class Found:
    labels: Mapping[str, Any]  # by sample: a class, boxes, a mask's name, or text
    names: list[str] | None = None  # of the classes, if their order had to be assumed
    by_name: bool = False  # the labels were looked up in `classes`
    objects: str | None = None  # what they are, where each sample has a list
    is_sorted: bool = False  # the order of `names` is only that of the alphabet
    spans: bool = False  # each sample has a list of a start, an end and a label
    # For labels that are held to the model's classes:
    shape: LabelShape | None = None
    places: Mapping[int, str] = field(default_factory=dict)  # of the first label of each class that is used
    numerals: list[str] | None = None  # folders that are named by numbers, which a model may have as names
    backgrounds: Sequence[str] = ()  # images without a label file
