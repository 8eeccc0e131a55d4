"""A detector's head as a family or a user describes it, with no shapes."""

from typing import Literal, Self

from toolchain.records.codec import Json, Record

Part = Literal[
    "box", "objectness", "classes", "score", "class_id", "keypoints", "mask_weights", "angle", "unused", "rest"
]
Box = Literal["centre", "corners", "distances", "offsets", "yolov5", "yolov3"]
Unit = Literal["pixels", "input", "stride", "anchor"]
Activation = Literal["sigmoid", "softmax"]
Background = Literal["none", "first", "last"]
Suppression = Literal["greedy", "averaged", "none"]
Order = Literal["cell", "anchor"]
Origin = Literal["image", "cell"]
Angle = Literal["radians", "degrees", "ultralytics"]


class Description(Record, kw_only=True):
    """The keys of a model's `decode.head` table, which `config.heads` explains. None leaves a key to the model."""

    outputs: tuple[tuple[Part, ...], ...]  # the parts in each output, in the order of its columns
    names: dict[str, str] | None = None  # by part, a pattern that the names of its outputs match

    strides: tuple[int, ...] | None = None  # empty for a plain list
    anchors: tuple[tuple[float, ...], ...] | None = None  # widths and heights at each stride
    anchors_per_cell: tuple[int, ...] | None = None  # one for all strides, or one for each
    order: Order = "cell"
    cell_offset: float = 0.5
    fit_to_input: bool = False

    box: Box
    origin: Origin | None = None
    unit: Unit | None = None
    bins: int | None = None
    variances: tuple[float, ...] = (1.0, 1.0)
    y_first: bool = False

    classes: int | None = None
    activation: Activation = "sigmoid"
    logits: bool | None = None
    background: Background = "none"
    root: bool = False
    suppression: Suppression = "greedy"

    keypoint_values: int | None = None
    keypoint_origin: Origin | None = None
    keypoint_unit: Unit | None = None
    keypoint_scale: float = 1.0
    keypoint_offset: float | None = None
    angle: Angle = "radians"

    def changed(self, keys: Json) -> Self:
        """Gives this description with some keys of a `decode.head` table in place of its own."""
        return self.from_json({**self.to_json(), **keys})
