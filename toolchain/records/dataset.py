"""A dataset's checked samples, and their labels."""

from typing import Any, Literal

from toolchain.records.codec import Record

FEWEST_TO_VALIDATE = 5  # different samples, below which a gate gives no verdict
FEWEST_TO_CALIBRATE = 12  # samples, with which accuracy recovery can work
MOST_CROPS = 100_000
SampleKind = Literal["images", "pixel arrays", "arrays"]


class Sample(Record):
    name: str
    file: str
    sha256: str
    size: tuple[int, int] | None = None  # an image's width and height
    bits: int | None = None
    crop: tuple[int, int, int, int] | None = None  # left, top, right and bottom
    copy_of: str | None = None  # the SHA-256 of another file that shows the same picture, or a part of it

    @property
    def picture(self) -> str:
        """The same for all copies and crops of one picture."""
        return self.copy_of or self.sha256


class DatasetIndex(Record, file="index.json"):
    kind: SampleKind
    samples: list[Sample]
    rows: int | None = None  # of a file that has a sample in each


class Labels(Record, file="labels.json"):
    labels: list[Any]  # one for each sample, in the form of the task
    offset: int = 0
    names: list[str] | None = None  # of the classes, if their order had to be assumed
    by_name: bool = False  # they were looked up in `classes`
