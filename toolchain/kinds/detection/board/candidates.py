"""Reads a bound head's candidates from a model's outputs.

Nearly all are background. So the threshold is turned into the outputs' own terms, and only what reaches it is decoded.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import ROUNDING, sigmoid, softmax
from toolchain.board.tensors import Stored
from toolchain.kinds.detection.board.head import BoxCoding, Head, Level, ScoreRule
from toolchain.kinds.detection.board.parts import PartReader
from toolchain.kinds.detection.board.suppression import Candidates

READ_PARTS = ("box", "scores", "objectness", "class_id", "keypoints", "mask_weights", "angle")
LARGEST_EXPONENT = 20
LEAST_EXPONENT = -700  # Its power is still above 0 in float64.
NEARLY_WHOLE = 0.25
LENIENCE = 0.999  # The first comparison's threshold is lowered by this, so that no rounding there loses a candidate.
FEW = 1 / 8  # Gathering a larger share of the candidates costs more than comparing all their classes.


class Cells(NamedTuple):
    """Where some candidates look from. Each field has a row of x and y for each."""

    position: Array  # column and row
    stride: Array
    anchor: Array


def candidates(head: Head, outputs: Mapping[str, Array], min_score: float) -> Candidates:
    """Decodes the candidates that may score `min_score`. A few may still fall short. With 0, it gives them all.

    Their `more` has any class number, and then keypoints as x, y and confidence, mask weights, or an angle in radians.
    """
    parts, cells = _gathered(head, PartReader(head, outputs), min_score)
    boxes = _boxes(head.box, parts["box"], cells)
    more = [boxes[:, :0]]
    if "class_id" in parts:
        more.append(_class_numbers(parts["class_id"]))
    if head.keypoints:
        more.append(_keypoints(head, parts["keypoints"], cells))
    if head.prototypes:
        more.append(parts["mask_weights"])
    if head.angle:
        angles = (_activated(parts["angle"], head.angle.activation) + head.angle.offset) * head.angle.scale
        more.append(angles)
        if head.box.coding == "distances":
            points = (cells.position + head.box.cell_offset) * cells.stride
            boxes[:, :2] = points + turned((boxes[:, :2] - points)[:, None], angles)[:, 0]
    return Candidates(boxes=boxes, scores=_scores(head.score, parts), more=np.concatenate(more, axis=1))


def turned(points: Array, angles: Array) -> Array:
    """Turns each row of points clockwise about the origin, by that row's angle."""
    x = points[..., 0]
    y = points[..., 1]
    cos = np.cos(angles)
    sin = np.sin(angles)
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def _gathered(head: Head, reader: PartReader, min_score: float) -> tuple[dict[str, Array], Cells]:
    """Gives the real values of each part for the candidates that pass, with a row for each, and their cells."""
    pieces: dict[str, list[Array]] = {part: [] for part in READ_PARTS if getattr(head.levels[0], part)}
    geometry: list[Array] = []
    for level in head.levels:
        passing = _passing(head.score, level, reader, min_score).ravel().nonzero()[0]
        if geometry and not len(passing):
            continue
        cell, anchor = np.divmod(passing, len(level.anchors))
        for part, found in pieces.items():
            view = reader.view(level, getattr(level, part))
            found.append(view.real(view.values[cell, anchor]))
        # A list may be longer than its level says, but its candidates all look from one place.
        geometry.append(_geometry_of(level).take(passing, 0, mode="wrap"))
    joined = np.concatenate(geometry)
    parts = {part: np.concatenate(found).astype(np.float64) for part, found in pieces.items()}
    return parts, Cells(position=joined[:, :2], stride=joined[:, 2:4], anchor=joined[:, 4:])


@lru_cache(maxsize=64)
def _geometry_of(level: Level) -> Array:
    """Gives the column and row, the stride and the anchor of each of a level's candidates."""
    table = np.empty((level.rows, max(level.columns, 1), len(level.anchors), 6))
    table[..., 0] = np.arange(table.shape[1])[:, None]
    table[..., 1] = np.arange(level.rows)[:, None, None]
    table[..., 2:4] = level.stride
    table[..., 4:] = level.anchors
    return table.reshape(-1, 6)


def _passing(rule: ScoreRule, level: Level, reader: PartReader, min_score: float) -> Array:
    """Says for each cell and anchor whether it may score enough. No factor of a score is much above 1."""
    least = min_score**2 if rule.root else min_score
    scores = reader.view(level, level.scores)
    if min_score <= 0:
        return np.ones(scores.values.shape[:2], bool)
    if level.objectness is None:
        return _has_a_class(rule, scores, least)
    least /= 1 + ROUNDING
    objectness = reader.view(level, level.objectness)
    passing = objectness.values[..., 0] >= objectness.least(_before(rule.objectness_activation, least))
    if np.count_nonzero(passing) > FEW * passing.size:
        passing &= _has_a_class(rule, scores, least)
    return np.asarray(passing)


def _has_a_class(rule: ScoreRule, scores: Stored, least: float) -> Array:
    """Says for each cell and anchor whether any class may score `least`."""
    classes = _without_background(rule, scores.values)
    if rule.activation == "softmax":
        if rule.background == "none":
            return np.ones(classes.shape[:2], bool)
        # A class's share is at most what it would have against the background alone.
        background = scores.values[..., 0 if rule.background == "first" else -1]
        return np.asarray(scores.real(classes.max(2)) - scores.real(background) >= _before("sigmoid", least))
    threshold = scores.least(_before(rule.activation, least))
    count = classes.shape[2]
    if count == 1:
        return np.asarray(classes[..., 0] >= threshold)
    if classes.strides[2] > classes.itemsize:
        return np.asarray(classes.max(2) >= threshold)
    # numpy is slow to reduce along short rows.
    passing = np.zeros(classes.shape[:2], bool)
    passing.flat[np.flatnonzero(classes >= threshold) // count] = True
    return passing


def _before(activation: str, least: float) -> float:
    """Gives a value below which the activation stays under `least`."""
    least *= LENIENCE
    if activation == "none":
        return least
    return math.log(least / (1 - least)) if least < 1 else math.inf


def _activated(values: Array, activation: str) -> Array:
    if activation == "sigmoid":
        return sigmoid(values)
    if activation == "softmax":
        return softmax(values)
    return values


def _without_background(rule: ScoreRule, scores: Array) -> Array:
    if rule.background == "first":
        return scores[..., 1:]
    if rule.background == "last":
        return scores[..., :-1]
    return scores


def _scores(rule: ScoreRule, parts: Mapping[str, Array]) -> Array:
    scores = _without_background(rule, _activated(parts["scores"], rule.activation))
    objectness = _activated(parts["objectness"], rule.objectness_activation) if "objectness" in parts else 1.0
    if rule.root:
        return np.asarray(np.sqrt(scores.clip(0, 1) * np.clip(objectness, 0, 1)))
    return np.asarray(scores * objectness) if "objectness" in parts else scores


def _class_numbers(values: Array) -> Array:
    """Rounds the numbers of classes. One that is far from a whole number stays there, so that the gate sees it."""
    whole = values.round()
    return np.where(np.abs(values - whole) < NEARLY_WHOLE, whole, values)


def _boxes(rule: BoxCoding, values: Array, cells: Cells) -> Array:
    """Gives each box's centre and size in pixels."""
    if rule.bins > 1:
        values = _mean_bins(values, rule.bins)
    if rule.y_first:
        values = values[:, [1, 0, 3, 2]]
    first = values[:, :2]
    second = values[:, 2:]
    if rule.coding == "centre":
        shift = first * cells.anchor
        size = second
    elif rule.coding == "corners":
        shift = (first + second) / 2 * cells.anchor
        size = second - first
    elif rule.coding == "distances":
        shift = (second - first) / 2 * cells.anchor
        size = first + second
    elif rule.coding == "offsets":
        shift = first * rule.variances[0] * cells.anchor
        size = np.exp(np.minimum(second * rule.variances[1], LARGEST_EXPONENT))
    elif rule.coding == "yolov5":
        shift = (2 * _activated(first, rule.activation) - 0.5) * cells.stride
        size = (2 * _activated(second, rule.activation)) ** 2
    elif rule.coding == "yolov3":
        shift = _activated(first, rule.activation) * cells.stride
        size = np.exp(np.minimum(second, LARGEST_EXPONENT))
    else:
        raise ValueError(f"{rule.coding!r} is no coding of a box")
    centre = (cells.position + rule.cell_offset) * cells.stride + shift
    return np.concatenate([centre, size * cells.anchor], axis=1)


def _mean_bins(logits: Array, bins: int) -> Array:
    """Gives the mean bin under the softmax of each of a box's four runs of logits."""
    # numpy is slow to reduce along short rows. In float64, one maximum for the whole box keeps all four in range.
    odds = np.exp(np.maximum(logits - logits.max(1, keepdims=True), LEAST_EXPONENT)).reshape(-1, bins)
    return np.asarray((odds @ np.arange(bins, dtype=np.float64)) / (odds @ np.ones(bins))).reshape(-1, 4)


def _keypoints(head: Head, values: Array, cells: Cells) -> Array:
    """Gives a row for each candidate, with the x, y and confidence of each keypoint."""
    rule = head.keypoints
    assert rule
    count = values.shape[1] // rule.values
    given = values.reshape(len(values), count, rule.values)
    places = (given[..., 1::-1] if head.box.y_first else given[..., :2]) * rule.scale
    if rule.coding != "absolute":
        unit = cells.stride if rule.coding == "stride" else cells.anchor
        places = ((cells.position + rule.cell_offset) * cells.stride)[:, None] + places * unit[:, None]
    keypoints = np.ones((len(values), count, 3))
    keypoints[..., :2] = places
    if rule.values == 3:
        keypoints[..., 2] = _activated(given[..., 2], rule.activation)
    return keypoints.reshape(len(values), 3 * count)
