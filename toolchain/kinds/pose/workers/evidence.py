"""Checks that keypoints move with the image, as those of a model that is read rightly do."""

import numpy as np

from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.evidence import FEWEST_IMAGES, Sighting, objects_verdict, same_boxes
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import FARTHER, MIRRORED, NEARER, PLAIN, Views, Warp

FAR = 0.25  # of its box's side: a keypoint that misses its place by so much counts for nothing
NARROWEST = 0.15  # of the box's side. Keypoints that are read in too small a unit huddle, and still move
WIDEST = 2.0
SAME_POSE = 0.65  # the median likeness


def same_poses(reader: OutputReader, views: Views) -> Array:
    """Gives how surely each image's poses are found again in its mirror, and not in another image."""
    if reader.settings.pose_head is None:
        return same_boxes(reader, views)
    poses = [_one_pose(reader, views, at, PLAIN) for at in range(len(views))]
    found = np.zeros(len(views))
    for at, pose in enumerate(poses):
        if pose is None:
            continue
        in_mirror = _likeness_after(MIRRORED, pose, reader=reader, views=views, at=at)
        by_chance = _likeness(pose, poses[at - 1], MIRRORED, reader.size) or 0
        found[at] = pose[4] * (in_mirror - by_chance)
    return found.clip(min=0)


def poses_verdict(reader: OutputReader, views: Views) -> Verdict:
    """Judges a decoder of one pose, or of a detector's poses."""
    if reader.settings.pose_head is None:
        return objects_verdict(reader, views, parts="keypoints", likeness=_same_keypoints, least=SAME_POSE)
    return _single_verdict(reader, views)


def _single_verdict(reader: OutputReader, views: Views) -> Verdict:
    """Judges a model of one pose by its keypoints alone. Its box only surrounds those that are seen."""
    agreements = []
    for at in range(len(views)):
        pose = _one_pose(reader, views, at, PLAIN)
        if pose is None:
            agreements.append(np.empty(0))
            continue
        mirrored = _likeness_after(MIRRORED, pose, reader=reader, views=views, at=at)
        nearer = _likeness_after(NEARER, pose, reader=reader, views=views, at=at)
        farther = _likeness_after(FARTHER, pose, reader=reader, views=views, at=at)
        # One that is trained on tight crops may follow only one of the zooms.
        agreements.append(np.array([mirrored, max(nearer, farther)]))

    found = [each for each in agreements if len(each)]
    if not found:
        return Verdict(agreements=agreements, doubt="it finds nothing in your images")
    if np.median(found, axis=0).min() < SAME_POSE:
        return Verdict(agreements=agreements, doubt="its keypoints do not move with the image", is_refuted=True)
    if len(found) < FEWEST_IMAGES:
        return Verdict(agreements=agreements, doubt=f"it finds something in only {len(found)} of your images")
    return Verdict(agreements=agreements)


def _likeness_after(warp: Warp, pose: Array, *, reader: OutputReader, views: Views, at: int) -> float:
    """Says how well an image's pose is found again once the image is warped."""
    warped = _one_pose(reader, views, at, warp, least=0)
    return _likeness(pose, warped, warp, reader.size) or 0


def _one_pose(reader: OutputReader, views: Views, at: int, warp: Warp, least: float = SEEN) -> Array | None:
    rows = reader.decode(views.outputs(at, warp))
    return rows[0] if len(rows) and rows[0, 4] >= least else None


def _same_keypoints(sighting: Sighting, size: tuple[int, int]) -> float | None:
    return _likeness(sighting.row, sighting.partner, sighting.warp, size)


def _likeness(row: Array, partner: Array | None, warp: Warp, size: tuple[int, int]) -> float | None:
    """Gives how near a partner's keypoints are to where a warp puts a row's, from 0 to 1. None if none is seen."""
    ours = _keypoints(row)
    places = warp.moved(ours[:, :2], size)
    seen = (ours[:, 2] >= SEEN) & ((places >= 0) & (places <= size)).all(1)
    if partner is None or not seen.any():
        return None
    theirs = _keypoints(partner)[:, :2]
    side = max(np.max(row[2:4] - row[:2]) * warp.down, 1)
    if seen.sum() > 2 and not NARROWEST <= np.ptp(places[seen], axis=0).max() / side <= WIDEST:
        return 0.0
    if warp == MIRRORED:  # left and right change places, and only the model's makers know which are which
        misses = np.linalg.norm(places[seen, None] - theirs, axis=2).min(1)
    else:
        misses = np.linalg.norm(places[seen] - theirs[seen], axis=1)
    return float((1 - misses / (FAR * side)).clip(min=0).mean())


def _keypoints(row: Array) -> Array:
    return row[6:].reshape(-1, 3)
