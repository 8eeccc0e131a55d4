"""The classes that a dataset's labels use, and those that a model has."""

from typing import Literal

from toolchain.records.codec import Record

# What a sample's label is: one class, a list of classes, a list of boxes, the name of a mask, or spans of time.
LabelShape = Literal["class", "classes", "objects", "mask", "spans"]
# Where the numbers come from: the labels themselves, a list of classes in the dataset, or sorting the names.
Numbering = Literal["written", "listed", "sorted"]


class UsedClass(Record):
    number: int  # with the dataset's `label_offset`
    place: str  # the file and line of its first label


class LabelClasses(Record, file="label_classes.json", kw_only=True):
    shape: LabelShape
    numbering: Numbering
    used: list[UsedClass]
    names: list[str]  # by class number, without the offset. Empty where the dataset gives none
    offset: int = 0


class ModelClasses(Record):
    count: int | None  # None where neither its outputs nor its metadata tell
    names: list[str]  # by class number, as its metadata has them


class Labelled(Record, file="labelled.json"):
    """The sample that each label belongs to."""

    names: list[str]


class Backgrounds(Record, file="backgrounds.json"):
    """Images that count as holding no object, only because they have no label file."""

    names: list[str]
