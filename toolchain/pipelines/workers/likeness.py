"""How alike two pipelines' answers about one object are, from 0 to 1. Each saw its own crop of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from toolchain.board.answers import SEEN, Answer
from toolchain.board.arrays import Array

KEYPOINT_TOLERANCE = 0.1  # of an object's size, which is about COCO's for a person


def likeness(ours: Sequence[Answer], theirs: Sequence[Answer]) -> float:
    """Compares one stage's answers by the keys that they have. `theirs` are the float pipeline's."""
    first = theirs[0]
    if "box" in first:
        return _of_objects(ours[0], first)
    if "mask" in first:
        return _of_regions(ours, theirs)
    if "class_id" in first:
        return _of_classes(ours, theirs)
    return _of_values(ours, theirs)


def extent_of(answer: Answer) -> list[float]:
    """Returns the box around an object and all its keypoints.

    A single pose's own box would not do, since it jumps as keypoints come into view.
    """
    points = np.array([answer["box"][:2], answer["box"][2:], *(each[:2] for each in answer.get("keypoints", ()))])
    return [*np.nanmin(points, axis=0).tolist(), *np.nanmax(points, axis=0).tolist()]


def _of_objects(ours: Answer, theirs: Answer) -> float:
    if ours.get("class_id") != theirs.get("class_id"):
        return 0.0
    if "keypoints" in theirs:
        return _of_keypoints(ours, theirs)
    return _of_regions([ours], [theirs]) if "mask" in theirs else 1.0


def _of_keypoints(ours: Answer, theirs: Answer) -> float:
    """Returns COCO's keypoint similarity, over the keypoints that the float pipeline sees."""
    given = np.array(ours["keypoints"])
    wanted = np.array(theirs["keypoints"])
    seen = wanted[:, 2] >= SEEN
    if not seen.any():
        return 1.0
    left, top, right, bottom = extent_of(theirs)
    area = max((right - left) * (bottom - top), 1.0)
    squares = np.square(given[seen, :2] - wanted[seen, :2]).sum(1)
    return float(np.nan_to_num(np.exp(-squares / (2 * area * KEYPOINT_TOLERANCE**2))).mean())


def _of_regions(ours: Sequence[Answer], theirs: Sequence[Answer]) -> float:
    """Returns the share of pixels with the same class, of those that both crops cover, or else the masks' overlap."""
    given = {each.get("class_id"): each["mask"] for each in ours}
    wanted = {each.get("class_id"): each["mask"] for each in theirs}
    shared = sum(int((given[number] & wanted[number]).sum()) for number in given.keys() & wanted.keys())
    covered = [np.any(list(masks.values()), axis=0) for masks in (given, wanted)]
    in_either = covered[0] | covered[1]
    in_both = covered[0] & covered[1]
    judged = in_either if "box" in theirs[0] else in_both
    return shared / int(judged.sum()) if judged.any() else 1.0


def _of_classes(ours: Sequence[Answer], theirs: Sequence[Answer]) -> float:
    """Returns the float pipeline's score for our best class, over that of its own best.

    A crop that moves by a pixel turns a near tie, which is no loss.
    """
    scores = {each["class_id"]: each.get("score", 1.0) for each in theirs}
    best = max(ours, key=lambda each: each.get("score", 1.0))
    return scores.get(best["class_id"], 0.0) / max(*scores.values(), 1e-9)


def _of_values(ours: Sequence[Answer], theirs: Sequence[Answer]) -> float:
    """Returns one minus the relative error of all the arrays."""
    error = 0.0
    signal = 0.0
    for given, wanted in zip(_arrays(ours), _arrays(theirs), strict=True):
        if given.shape != wanted.shape:
            if "values" in theirs[0]:
                return 0.0
            given = cv2.resize(given, wanted.shape[1::-1]).reshape(wanted.shape)  # a picture has its own crop's size
        error += float(np.square(given - wanted).sum())
        signal += float(np.square(wanted).sum())
    if not np.isfinite(error):
        return 0.0
    relative_error: float = (error / max(signal, 1e-12)) ** 0.5
    return max(0.0, 1 - relative_error)


def _arrays(answers: Sequence[Answer]) -> list[Array]:
    return [value.astype(np.float64) for each in answers for value in each.values() if isinstance(value, np.ndarray)]
