"""How the models of a pipeline are joined."""

from typing import Literal

from toolchain.records.codec import Record

CropShape = Literal["box", "outline", "rotated", "aligned"]
Border = Literal["black", "edge"]


class Join(Record, file="join.json", kw_only=True):
    """Which objects of an earlier stage a later one looks at, and how they are cut out. `board/crops.py` reads it."""

    parent: str  # the stage that finds them
    crop: CropShape
    width: int  # of the later stage's input
    height: int
    min_score: float
    classes: list[int] | None = None
    min_size: float = 0.0
    max_crops: int | None = None
    margin: float = 0.0
    shift: tuple[float, ...] = (0.0, 0.0)
    keep_aspect: bool = False
    keypoints: list[int] | None = None
    angle: float = 0.0
    template: list[list[float]] | None = None  # in the input's pixels
    border: Border = "black"
    is_text: bool = False  # the crop is turned so that its line reads from left to right
