"""Settles from a model's outputs what their shapes leave open, and refutes a head that their values do not fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import ROUNDING, MisfitError, are_logits
from toolchain.kinds.detection.binding import Wanted, bound_forms
from toolchain.kinds.detection.board.candidates import NEARLY_WHOLE, PartReader
from toolchain.kinds.detection.board.head import Head
from toolchain.records.heads import Description

LARGEST_SHARE = 4  # of the input's side. Places in pixels go beyond that
MOST_ODD = 0.2  # the share of candidates that may be impossible, since a model is never taught those of the background
FURTHEST_OFFSET = 8  # in anchors, of the median candidate from its cell
FOLLOWS_THE_CLASSES = (
    "If keypoints, mask weights or an angle follow the classes, set `task` to match, and `classes` in the model's "
    "`decode` table. If these are logits, set `logits = true` in its `decode.head` table."
)


class Settled(NamedTuple):
    head: Head
    objection: MisfitError | None  # why the values do not fit it
    is_final: bool  # not for lists without a box, which show nothing


class Values:
    """The values of a head's parts in some samples."""

    def __init__(self, head: Head, samples: Sequence[Tensors]) -> None:
        self._head = head
        self._readers = [PartReader(head, sample) for sample in samples]

    def pieces(self, part: str) -> list[Array]:
        """Gives a view for each sample and level that has candidates."""
        views = [
            reader.view(level, place)
            for reader in self._readers
            for level in self._head.levels
            if (place := getattr(level, part))
        ]
        return [view.real(view.values) for view in views if view.values.size]

    def table(self, part: str) -> Array:
        """Gives a row for each candidate."""
        columns = getattr(self._head.levels[0], part).columns
        return np.concatenate([np.empty((0, columns)), *(each.reshape(-1, columns) for each in self.pieces(part))])

    def extremes(self, *parts: str) -> Array:
        """Gives 0, and the least and greatest value of each piece."""
        pieces = [each for part in parts for each in self.pieces(part)]
        return np.nan_to_num([0.0, *(each.min() for each in pieces), *(each.max() for each in pieces)])


def settled_head(descriptions: Sequence[Description], wanted: Wanted, samples: Sequence[Tensors]) -> Head:
    """Gives the first head that both the shapes and the values fit, or raises a MisfitError."""
    settled = settle(descriptions, wanted, samples)
    if settled.objection:
        raise settled.objection
    return settled.head


def settle(descriptions: Sequence[Description], wanted: Wanted, samples: Sequence[Tensors]) -> Settled:
    """Gives the first head that the values fit, or else the first that the shapes fit, with the objection to it."""
    refuted = []
    for description, head in bound_forms(descriptions, wanted):
        values = Values(head, samples)
        filled = _with_units(_with_activations(head, description, values), description, wanted, values)
        settled = Settled(
            head=filled,
            objection=_objection_to_scores(filled, values) or _objection_to_places(filled, description, values),
            is_final=not head.is_list or bool(values.extremes("box").max() > 0 and values.extremes("scores").any()),
        )
        if settled.objection is None:
            return settled
        refuted.append(settled)
    return refuted[0]


def _with_activations(head: Head, description: Description, values: Values) -> Head:
    """Exporters differ on which of the last sigmoids are in the model."""
    if description.logits is None:
        has_yolo_boxes = head.box.coding in ("yolov5", "yolov3")
        if are_logits(values.extremes("scores", "objectness")):
            head = head._replace(
                score=head.score._replace(
                    activation=description.activation,
                    objectness_activation="sigmoid" if head.levels[0].objectness else "none",
                ),
                box=head.box._replace(activation="sigmoid" if has_yolo_boxes else "none"),
            )
    if head.keypoints and head.keypoints.values == 3 and head.keypoints.coding != "absolute":
        activation = "sigmoid" if are_logits(values.table("keypoints")[:, 2::3]) else "none"
        head = head._replace(keypoints=head.keypoints._replace(activation=activation))
    if head.angle and description.angle == "ultralytics" and are_logits(values.extremes("angle")):
        head = head._replace(angle=head.angle._replace(activation="sigmoid"))
    return head


def _with_units(head: Head, description: Description, wanted: Wanted, values: Values) -> Head:
    """Exports for TFLite give boxes from 0 to 1, and some of those still give keypoints in pixels."""
    size = (float(wanted.width), float(wanted.height))
    if description.box_unit is None and values.extremes("box").max() <= LARGEST_SHARE:
        head = head._replace(levels=tuple(each._replace(anchors=(size,) * len(each.anchors)) for each in head.levels))
    rule = head.keypoints
    if rule and rule.coding == "absolute" and description.keypoint_unit is None:
        places = values.table("keypoints").reshape(-1, rule.values)[:, :2]
        if places.max(initial=0) <= LARGEST_SHARE:
            head = head._replace(keypoints=rule._replace(scale=(rule.scale[0] * size[0], rule.scale[1] * size[1])))
    return head


def _objection_to_scores(head: Head, values: Values) -> MisfitError | None:
    extremes = values.extremes("scores", "objectness")
    if head.score.activation == "none":
        if extremes.max() > 1 + ROUNDING:
            return MisfitError(f"it finds a score of {extremes.max():.3g}, where scores end at 1", FOLLOWS_THE_CLASSES)
        # Some lists are padded with -1.
        if extremes.min() < -ROUNDING and not head.is_list:
            return MisfitError(
                f"it finds a score of {extremes.min():.3g}, where scores start at 0", FOLLOWS_THE_CLASSES
            )
    elif extremes.any() and extremes.min() >= 0 and extremes.max() <= 1:
        return MisfitError("what it takes for logits are probabilities already")

    if head.levels[0].class_id:
        numbers = values.table("class_id")
        if np.abs(numbers - numbers.round()).max(initial=0) > 0 and _could_be_scores(numbers):
            return MisfitError("what it takes for the numbers of classes are not whole numbers")
    elif head.is_list and head.score.activation != "none" and len(logits := values.table("scores")):
        if head.score.background == "none" and np.median(logits[:, -1]) > 0:
            return MisfitError("most queries have the last class, as if that were DETR's for no object")
        if head.score.background != "none" and extremes.max() > extremes.min():
            background = 0 if head.score.background == "first" else logits.shape[1] - 1
            if np.mean(logits.argmax(1) == background) < MOST_ODD and np.mean(logits.max(1) < 0) > 1 - MOST_ODD:
                return MisfitError("hardly a query has the class for no object, as if each class had a sigmoid")
    return None


def _could_be_scores(numbers: Array) -> bool:
    """A quantized source may give the numbers of classes a little off, but then some are well above 1."""
    return bool(numbers.max() <= 1 or np.mean(np.abs(numbers - numbers.round()) > NEARLY_WHOLE) > MOST_ODD)


def _objection_to_places(head: Head, description: Description, values: Values) -> MisfitError | None:
    if head.box.bins > 1:
        extremes = values.extremes("box")
        if extremes.any() and extremes.min() >= 0 and extremes.max() <= 1:
            return MisfitError("what it takes for the logits of a box's bins are probabilities")
    elif len(boxes := values.table("box")):
        first = boxes[:, :2]
        second = boxes[:, 2:]
        is_padding = (boxes == -1).all(1, keepdims=True)
        if head.box.coding == "corners" and np.mean((second < first).any(1)) > MOST_ODD:
            return MisfitError("the boxes have impossible sizes")
        if head.box.coding == "offsets" and np.median(np.abs(first)) * head.box.variances[0] > FURTHEST_OFFSET:
            return MisfitError("what it takes for offsets from a cell are far too large")
        is_centred_in_image = head.box.coding == "centre" and description.box_origin == "image"
        if is_centred_in_image and np.mean(((boxes < -ROUNDING) & ~is_padding).any(1)) > MOST_ODD:
            return MisfitError("the boxes have impossible places or sizes")
        if description.box_unit == "input" and np.median(np.abs(boxes)) > LARGEST_SHARE:
            return MisfitError("the boxes are not from 0 to 1")
    if head.keypoints and head.keypoints.coding == "absolute" and description.box_origin == "cell":
        places = values.table("keypoints").reshape(-1, head.keypoints.values)[:, :2]
        if np.mean(places < 0) > MOST_ODD:
            return MisfitError("the keypoints are no places in the picture")
    return None
