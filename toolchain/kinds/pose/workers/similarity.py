"""COCO's object keypoint similarity: how near two keypoints are, for the size of their object."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.objects import Box

COCO_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
# One over their number would hold a face mesh to half a pixel, and let five landmarks lie anywhere on the face.
SINGLE_SIGMAS = (0.025, 0.05)
FILLED = 0.53  # of a box, where the object's own area is unknown
# The least mean agreement with the float model:
SAME_POSE = 0.9
SAME_KEYPOINT = 0.8
SAME_CONFIDENCE = 0.85


def keypoints_of(rows: Array) -> Array:
    """Gives rows x keypoints x (x, y and confidence)."""
    return rows[:, 6:].reshape(len(rows), (rows.shape[1] - 6) // 3, 3)


def sigmas_for(count: int, settings: Settings) -> Array:
    """Gives each keypoint's tolerance: the user's, COCO's, or Ultralytics' for other numbers of keypoints."""
    if settings.sigmas:
        if len(settings.sigmas) != count:
            problem = f"models.toml gives {len(settings.sigmas)} `sigmas` for {count} keypoints."
            raise BuildError(problem, "Give one for each.")
        return np.array(settings.sigmas)
    if count == len(COCO_SIGMAS):
        return np.asarray(COCO_SIGMAS)
    if settings.pose_head is None:
        return np.full(count, 1 / count)
    return np.full(count, np.clip(1 / count, *SINGLE_SIGMAS))


def nearness(ours: Array, theirs: Array, areas: Array, settings: Settings) -> Array:
    """Compares keypoint with keypoint, from 0 to 1. `areas` are those of their objects."""
    sigmas = sigmas_for(theirs.shape[1], settings)
    distances = ((ours[..., :2] - theirs[..., :2]) ** 2).sum(-1)
    return np.asarray(np.exp(-distances / (8 * sigmas**2 * areas.clip(min=1e-9)[:, None])))


def similarity_to_labels(ours: Array, labels: Sequence[Box], settings: Settings) -> Array:
    """Compares each pose, in the image's pixels, with each label, over the keypoints that are labelled."""
    count = ours.shape[1]
    theirs = np.zeros((len(labels), count, 3))
    areas = np.zeros(len(labels))
    for at, box in enumerate(labels):
        shape = box.shape or {}
        areas[at] = shape.get("area") or FILLED * box.width * box.height
        if not (given := shape.get("keypoints")):
            continue
        if len(given) != 3 * count:
            cure = 'or set task = "detection"' if settings.pose_head is None else "or set `use_labels = false`"
            raise BuildError(
                f"The labels have {len(given) // 3} keypoints for each object, and the model has {count}.",
                f"Use labels like those that it was trained on, {cure}.",
            )
        theirs[at] = np.reshape(given, (count, 3))
    labelled = theirs[..., 2] > 0
    near = nearness(ours[:, None], theirs, areas, settings)
    return np.asarray((near * labelled).sum(2) / labelled.sum(1).clip(min=1))
