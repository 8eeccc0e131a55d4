"""A detector's head as a family or a user describes it, with no shapes."""

from collections.abc import Iterator
from typing import Literal, Self

from toolchain.records.codec import Json, Record, RecordError

CUSTOM = "custom"  # the decoder of a model whose `decode.head` table starts from no family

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

    joined: bool | None = None  # one output holds the boxes of all strides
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
        """Returns this description with some keys of a `decode.head` table in place of its own."""
        own = self.to_json()
        if "anchors_per_cell" in keys:
            own.pop("anchors", None)
        anchors = keys.get("anchors")
        if isinstance(anchors, list | tuple):
            own.pop("anchors_per_cell", None)
            if len(anchors) != len(self.strides or anchors):
                del own["strides"]
        if "outputs" in keys:
            own.pop("names", None)
        return self.from_json({**own, **keys})

    @property
    def is_list(self) -> bool:
        return self.strides == ()

    @property
    def box_origin(self) -> Origin:
        return self.origin or ("image" if self.box in ("centre", "corners") else "cell")

    @property
    def box_unit(self) -> Unit | None:
        """The unit of a box's values, or None if it must be found from the float model's outputs."""
        if self.unit or self.box_origin == "image":
            return self.unit
        return "anchor" if self.anchors else "stride"

    @property
    def anchor_counts(self) -> tuple[int, ...] | None:
        return tuple(len(sizes) // 2 for sizes in self.anchors) if self.anchors else self.anchors_per_cell

    def check(self) -> None:
        """Raises a RecordError for keys that contradict each other."""
        problems = [*self._problems_of_parts(), *self._problems_of_grids(), *self._problems_of_coding()]
        if problems:
            raise RecordError(problems[0])

    def _problems_of_parts(self) -> Iterator[str]:
        parts = [part for entry in self.outputs for part in entry]
        for part in parts:
            if part != "unused" and parts.count(part) > 1:
                yield f"`outputs` has `{part}` twice. One entry stands for the outputs of all strides"
        if "box" not in parts:
            yield "`outputs` has no `box`"
        if ("classes" in parts) == ("score" in parts):
            yield "`outputs` needs either `classes`, with a column for each class, or one `score`"
        if "class_id" in parts and "score" not in parts:
            yield "`class_id` goes with one `score`, and not with `classes`"
        if "score" in parts and (self.background != "none" or self.activation == "softmax"):
            yield "one `score` has no `background` and no softmax"
        if self.root and "objectness" not in parts:
            yield "`root` needs `objectness` in `outputs`"
        for named in self.names or ():
            if named not in (*parts, "keypoints", "mask_weights", "angle"):
                yield f"`names` has `{named}`, and `outputs` has not"

    def _problems_of_grids(self) -> Iterator[str]:
        if self.anchors and self.anchors_per_cell:
            yield "give `anchors` or `anchors_per_cell`, not both"
        if any(not sizes or len(sizes) % 2 for sizes in self.anchors or ()):
            yield "`anchors` needs a width and a height for each anchor"
        if self.strides and len(set(self.strides)) < len(self.strides):
            yield "`strides` has one twice. Join that stride's anchors"
        counts = self.anchor_counts or ()
        if self.strides and (self.anchors or len(counts) > 1) and len(counts) != len(self.strides):
            yield f"there are {len(self.strides)} `strides`, and anchors for {len(counts)}"
        if self.is_list and self.box_origin == "cell":
            yield f"a list, whose `strides` are empty, has no cells from which to measure `{self.box}`"

    def _problems_of_coding(self) -> Iterator[str]:
        if self.origin == "image" and self.box not in ("centre", "corners"):
            yield f"`{self.box}` is measured from a cell, so its `origin` cannot be `image`"
        if not self.anchors and (self.box in ("yolov5", "yolov3") or "anchor" in (self.unit, self.keypoint_unit)):
            yield "it needs `anchors`"
        if self.box_origin == "image" and self.unit in ("stride", "anchor"):
            yield f'a `unit` of `{self.unit}` needs origin = "cell"'
        if (self.bins or 1) > 1 and self.box != "distances":
            yield '`bins` needs box = "distances"'
        if self.variances != (1, 1) and self.box != "offsets":
            yield '`variances` needs box = "offsets"'
        if (self.keypoint_origin or self.box_origin) == "image":
            if self.keypoint_unit in ("stride", "anchor"):
                yield f'a `keypoint_unit` of `{self.keypoint_unit}` needs keypoint_origin = "cell"'
        elif self.box_origin == "image":
            yield "keypoints can be measured from a cell only if the box is"
        elif self.keypoint_unit not in (None, "stride", self.box_unit):
            yield "from a cell, `keypoint_unit` is `stride`, or the box's `unit`"
