"""Reads the pose of one person, hand or face, as a `PoseHead` describes it."""

from __future__ import annotations

import numpy as np

from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import Settings, sigmoid
from toolchain.kinds.pose.board.pose_head import Part, PoseHead

LEAST_HEAT = 0.001  # of which a logarithm is taken
MEAN_REACH = 3  # cells on each side
LEAST_TO_REFINE = 0.5


def one_pose(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Gives a row as a detector of poses does: box, score, class and keypoints. There is none below `min_score`."""
    assert settings.pose_head
    head = PoseHead.from_json(settings.pose_head)
    places, confidences = CODINGS[head.coding](outputs, head)
    points = places * head.scale + head.shift
    confidences = confidences.clip(0, 1)
    score = confidences.mean()
    if head.presence:
        score = _confidences(outputs, head.presence, 1).clip(0, 1).item()

    keypoints = np.column_stack([points, confidences])
    if not (score >= settings.min_score and np.isfinite(keypoints).all()):
        return np.empty((0, 6 + keypoints.size))
    seen = points[confidences >= min(SEEN, confidences.max())]
    return np.concatenate([seen.min(0), seen.max(0), [score, 0], keypoints.ravel()])[None]


def values_of(outputs: Tensors, part: Part, keypoints: int) -> Array:
    """Views a part as keypoints x rows x columns."""
    flat = np.ascontiguousarray(outputs[part.output], np.float32).ravel()
    return np.ndarray(
        shape=(keypoints, part.rows, part.columns),
        dtype=flat.dtype,
        buffer=flat,
        offset=part.start * flat.itemsize,
        strides=[step * flat.itemsize for step in (part.keypoint_step, part.row_step, part.column_step)],
    )


def activated(values: Array, part: Part) -> Array:
    """Turns a part's values into confidences, if they are logits."""
    return sigmoid(values) if part.logits else values


def _confidences(outputs: Tensors, part: Part, keypoints: int) -> Array:
    return activated(values_of(outputs, part, keypoints).ravel(), part)


def _from_coordinates(outputs: Tensors, head: PoseHead) -> tuple[Array, Array]:
    assert head.x and head.y
    places = np.column_stack([values_of(outputs, part, head.keypoints).ravel() for part in (head.x, head.y)])
    if head.refinement == "mean":
        places = _weighted_means(places, outputs, head)
    if head.confidence is None:
        return places, np.ones(head.keypoints)
    return places, _confidences(outputs, head.confidence, head.keypoints)


def _from_bins(outputs: Tensors, head: PoseHead) -> tuple[Array, Array]:
    assert head.x and head.y
    across = values_of(outputs, head.x, head.keypoints)[:, 0]
    down = values_of(outputs, head.y, head.keypoints)[:, 0]
    return np.column_stack([across.argmax(1), down.argmax(1)]), np.minimum(across.max(1), down.max(1))


def _from_heatmaps(outputs: Tensors, head: PoseHead) -> tuple[Array, Array]:
    part = head.heatmaps
    assert part
    maps = values_of(outputs, part, head.keypoints)
    each = np.arange(head.keypoints)
    rows, columns = np.divmod(maps.reshape(head.keypoints, -1).argmax(1), part.columns)

    def heat(right: int, down: int) -> Array:
        """Gives each map's value so many cells from its peak, or at the edge."""
        values = maps[each, (rows + down).clip(0, part.rows - 1), (columns + right).clip(0, part.columns - 1)]
        return activated(values, part)

    places = np.column_stack([columns, rows])
    peaks = heat(0, 0)
    if head.refinement == "offsets":
        assert head.x and head.y
        offsets = [values_of(outputs, side, head.keypoints)[each, rows, columns] for side in (head.x, head.y)]
        return places + np.column_stack(offsets) / head.scale, peaks

    before = np.column_stack([heat(-1, 0), heat(0, -1)])
    after = np.column_stack([heat(1, 0), heat(0, 1)])
    is_before_last = places < [part.columns - 1, part.rows - 1]
    if head.refinement == "quarter":
        moves = ((places > 1) & is_before_last).all(1, keepdims=True)
        return places + np.where(moves, np.sign(after - before) / 4, 0), peaks
    moves = (places > 0) & is_before_last
    return places + np.where(moves, _top_of_parabola(before, peaks[:, None], after), 0), peaks


def _top_of_parabola(before: Array, peak: Array, after: Array) -> Array:
    """Finds the centre of a Gaussian from three of its values, in cells from the middle one."""
    rise = np.log(peak.clip(min=LEAST_HEAT) / before.clip(min=LEAST_HEAT))
    fall = np.log(peak.clip(min=LEAST_HEAT) / after.clip(min=LEAST_HEAT))
    return np.asarray((rise - fall) / (2 * (rise + fall)).clip(min=1e-9))


def _weighted_means(places: Array, outputs: Tensors, head: PoseHead) -> Array:
    """Moves each place to the middle of the heat around it, as MediaPipe does."""
    part = head.heatmaps
    assert part
    maps = values_of(outputs, part, head.keypoints)
    moved = places / head.cell
    for number, (x, y) in enumerate(np.trunc(moved)):
        if not (0 <= x < part.columns and 0 <= y < part.rows):
            continue
        columns = np.arange(max(int(x) - MEAN_REACH, 0), min(int(x) + MEAN_REACH + 1, part.columns))
        rows = np.arange(max(int(y) - MEAN_REACH, 0), min(int(y) + MEAN_REACH + 1, part.rows))
        weights = activated(maps[number][np.ix_(rows, columns)], part)
        if weights.max() >= LEAST_TO_REFINE:
            moved[number] = np.array([weights.sum(0) @ columns, weights.sum(1) @ rows]) / weights.sum()
    return np.asarray(moved * head.cell)


CODINGS = {"coordinates": _from_coordinates, "bins": _from_bins, "heatmaps": _from_heatmaps}
