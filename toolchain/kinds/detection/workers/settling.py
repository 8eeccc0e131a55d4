"""Settles from a model's outputs what their shapes leave open, and refutes a head that their values do not fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import ROUNDING, MisfitError, are_logits
from toolchain.kinds.detection.binding import Wanted, bound_forms
from toolchain.kinds.detection.board.candidates import NEARLY_WHOLE
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.board.parts import PartReader
from toolchain.records.heads import Description

LARGEST_RELATIVE = 4  # Places that are relative to the input's side stay below this, and those in pixels do not.
MOST_ODD = 0.2  # the share of candidates that may be impossible, since a model is never taught those of the background
FURTHEST_OFFSET = 8  # in anchors, of the median candidate from its cell
FEWEST_COLUMNS = 8  # of a grid, across which values cannot rise steadily by chance
STEADY_RISE = 0.9  # a correlation
FOLLOWS_THE_CLASSES = (
    "If keypoints, mask weights or an angle follow the classes, set `task` to match, and `classes` in the model's "
    "`decode` table. If these are logits, set `logits = true` in its `decode.head` table."
)


class Settled(NamedTuple):
    """A head in which a model's values have settled what its shapes left open."""

    head: Head
    objection: MisfitError | None  # why the values do not fit it
    is_final: bool  # A list that held no box has shown nothing yet.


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
        tables = [each.reshape(-1, columns) for each in self.pieces(part)]
        return np.concatenate([np.empty((0, columns)), *tables])

    def extremes(self, *parts: str) -> Array:
        """Gives 0, and the least and greatest value of each piece."""
        pieces = [each for part in parts for each in self.pieces(part)]
        least = [each.min() for each in pieces]
        greatest = [each.max() for each in pieces]
        return np.nan_to_num([0.0, *least, *greatest])


def settle(descriptions: Sequence[Description], wanted: Wanted, samples: Sequence[Tensors]) -> Settled:
    """Gives the first head that the values fit, or else the first that the shapes fit, with the objection to it."""
    refuted = []
    forms = bound_forms(descriptions, wanted)
    for description, head in forms:
        if any(_reads_the_sum_of(head, other, samples) for _, other in forms):
            continue
        values = Values(head, samples)
        filled = _with_activations(head, description, values)
        filled = _with_units(filled, description, wanted, values)
        settled = Settled(
            head=filled,
            objection=_objection_to_scores(filled, values) or _objection_to_places(filled, description, values),
            is_final=not head.is_list or bool(values.extremes("box").max() > 0 and values.extremes("scores").any()),
        )
        if settled.objection is None:
            return settled
        refuted.append(settled)
    return refuted[0]


def _reads_the_sum_of(head: Head, other: Head, samples: Sequence[Tensors]) -> bool:
    """Says whether a head's one class is the sum of another's classes, which Rockchip's exports add as an output."""
    if head.is_list or head.classes != 1 or (other.classes or 1) == 1:
        return False
    classes = Values(other, samples[:1]).table("scores")
    scores = Values(head, samples[:1]).table("scores")
    if len(scores) != len(classes) or are_logits(classes):
        return False
    return np.allclose(scores[:, 0], classes.sum(1).clip(0, 1), atol=ROUNDING)


def _with_activations(head: Head, description: Description, values: Values) -> Head:
    """Adds the sigmoids that the values still need. Exporters differ on which of them are in the model."""
    if description.logits is None:
        if are_logits(values.extremes("scores")):
            head = head._replace(score=head.score._replace(activation=description.activation))
        if are_logits(values.extremes("objectness")):
            head = head._replace(score=head.score._replace(objectness_activation="sigmoid"))
        if head.box.coding in ("yolov5", "yolov3") and are_logits(values.extremes("scores", "objectness")):
            head = head._replace(box=head.box._replace(activation="sigmoid"))
    if head.keypoints and head.keypoints.values == 3 and head.keypoints.coding != "absolute":
        activation = "sigmoid" if are_logits(values.table("keypoints")[:, 2::3]) else "none"
        head = head._replace(keypoints=head.keypoints._replace(activation=activation))
    if head.angle and description.angle == "ultralytics" and are_logits(values.extremes("angle")):
        head = head._replace(angle=head.angle._replace(activation="sigmoid"))
    return head


def _with_units(head: Head, description: Description, wanted: Wanted, values: Values) -> Head:
    """Scales places that go from 0 to 1 to pixels. Exports for TFLite have such boxes, and some such keypoints."""
    size = (float(wanted.width), float(wanted.height))
    if description.box_unit is None and values.extremes("box").max() <= LARGEST_RELATIVE:
        head = head._replace(levels=tuple(each._replace(anchors=(size,) * len(each.anchors)) for each in head.levels))
    rule = head.keypoints
    if rule and rule.coding == "absolute" and description.keypoint_unit is None:
        places = values.table("keypoints").reshape(-1, rule.values)[:, :2]
        if places.max(initial=0) <= LARGEST_RELATIVE:
            head = head._replace(keypoints=rule._replace(scale=(rule.scale[0] * size[0], rule.scale[1] * size[1])))
    return head


def _objection_to_scores(head: Head, values: Values) -> MisfitError | None:
    """Says why the values cannot be the head's scores and classes, if they cannot."""
    extremes = values.extremes("scores")
    if head.score.activation == "none" and head.score.objectness_activation == "none":
        extremes = values.extremes("scores", "objectness")
    if head.score.activation == "none":
        if extremes.max() > 1 + ROUNDING:
            return MisfitError(f"it finds a score of {extremes.max():.3g}, where scores end at 1", FOLLOWS_THE_CLASSES)
        # Some lists are padded with -1.
        if extremes.min() < -ROUNDING and not head.is_list:
            return MisfitError(
                f"it finds a score of {extremes.min():.3g}, where scores start at 0", FOLLOWS_THE_CLASSES
            )
    elif _are_probabilities(extremes):
        return MisfitError("what it takes for logits are probabilities already")

    if head.levels[0].class_id:
        numbers = values.table("class_id")
        if (numbers != numbers.round()).any() and _could_be_scores(numbers):
            return MisfitError("what it takes for the numbers of classes are not whole numbers")
    elif head.is_list and head.score.activation != "none":
        return _objection_to_queries(values.table("scores"), head.score.background)
    return None


def _objection_to_queries(logits: Array, background: str) -> MisfitError | None:
    """Objects to queries that say in another way than the head expects that they have found nothing.

    Most queries find nothing. They say so either by a class for no object, or by a low logit for every class.
    """
    if not len(logits):
        return None
    if background == "none":
        if np.median(logits[:, -1]) > 0:
            return MisfitError("most queries have the last class, as if that were DETR's for no object")
        return None
    column = 0 if background == "first" else logits.shape[1] - 1
    if np.mean(logits.argmax(1) == column) < MOST_ODD and np.mean(logits.max(1) < 0) > 1 - MOST_ODD:
        return MisfitError("hardly a query has the class for no object, as if each class had a sigmoid")
    return None


def _could_be_scores(numbers: Array) -> bool:
    """Tells scores from the numbers of classes, which a quantized source may give a little off."""
    return bool(numbers.max() <= 1 or np.mean(np.abs(numbers - numbers.round()) > NEARLY_WHOLE) > MOST_ODD)


def _objection_to_places(head: Head, description: Description, values: Values) -> MisfitError | None:
    """Says why the values cannot be the head's boxes and keypoints, if they cannot."""
    if head.box.bins > 1:
        if _are_probabilities(values.extremes("box")):
            return MisfitError("what it takes for the logits of a box's bins are probabilities")
    elif len(boxes := values.table("box")):
        if description.box_unit == "input" and not _are_relative(boxes, description):
            return MisfitError("the boxes are not from 0 to 1")
        # A list may be padded with anything.
        if not head.is_list and (objection := _objection_to_boxes(boxes, description)):
            return objection
        if description.box == "offsets" and _rise_across_the_grid(head, values):
            return MisfitError("what it takes for offsets from a cell are places in the picture")
    if head.keypoints and head.keypoints.coding == "absolute" and description.box_origin == "cell":
        places = values.table("keypoints").reshape(-1, head.keypoints.values)[:, :2]
        if np.mean(places < 0) > MOST_ODD:
            return MisfitError("the keypoints are no places in the picture")
    return None


def _objection_to_boxes(boxes: Array, description: Description) -> MisfitError | None:
    """Tells finished boxes from offsets, which lie close around 0."""
    first = boxes[:, :2]
    second = boxes[:, 2:]
    if description.box == "corners" and np.mean((second < first).any(1)) > MOST_ODD:
        return MisfitError("the boxes have impossible sizes")
    if description.box == "offsets" and np.median(np.abs(first)) * description.variances[0] > FURTHEST_OFFSET:
        return MisfitError("what it takes for offsets from a cell are far too large")
    if description.box == "centre" and description.box_origin == "image" and np.mean((first < 0).any(1)) > MOST_ODD:
        return MisfitError("the boxes' centres lie outside the picture")
    return None


def _rise_across_the_grid(head: Head, values: Values) -> bool:
    """Says whether the boxes' x grows with their cell's column, as that of finished boxes does in any unit."""
    columns = head.levels[0].columns
    across = values.pieces("box")[0][:, 0, int(head.box.y_first)]
    if columns < FEWEST_COLUMNS or not np.ptp(across) > 0:
        return False
    return bool(np.corrcoef(across, np.arange(len(across)) % columns)[0, 1] > STEADY_RISE)


def _are_relative(boxes: Array, description: Description) -> bool:
    """Says whether the boxes go from 0 to 1. Corners may lie outside, but a centre and a size are never negative."""
    if description.box == "centre" and description.box_origin == "image":
        negative = np.mean((boxes < -ROUNDING).any(1))
        if negative > MOST_ODD:
            return False
    return bool(np.median(np.abs(boxes)) <= LARGEST_RELATIVE)


def _are_probabilities(extremes: Array) -> bool:
    return bool(extremes.any() and extremes.min() >= 0 and extremes.max() <= 1)
