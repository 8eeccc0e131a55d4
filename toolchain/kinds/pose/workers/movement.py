"""Checks that poses move with the image. Those of a model that is read by the wrong decoder do not."""

from collections.abc import Iterable

import numpy as np

from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.detection.workers.movement import FOLLOWING, boxes_follow
from toolchain.kinds.pose.workers.similarity import keypoints_of
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.reader import OutputReader

SLACK = 0.4  # of the move. A model that is trained on centred crops follows only most of the way


def poses_follow(reader: OutputReader, pairs: Iterable[tuple[Tensors, Tensors]], move: tuple[int, int]) -> Check:
    """Judges a single pose by its keypoints, since its box jumps whenever one of them is no longer seen."""
    if reader.settings.pose_head is None:
        return boxes_follow(reader, pairs, move)
    step = np.array(move)
    followed = [_follows(reader.decode(before), reader.decode(after), step, reader.size) for before, after in pairs]
    return Check.of_share("poses", np.array([each for each in followed if each is not None]), FOLLOWING)


def _follows(before: Array, after: Array, step: Array, size: tuple[int, int]) -> bool | None:
    """Says whether the typical keypoint is where it should now be, or gives None if no confident pose stays in view."""
    if not len(before) or before[0, 4] < CONFIDENT:
        return None
    (points,) = keypoints_of(before)
    expected = points[:, :2] + step
    counted = (points[:, 2] >= SEEN) & ((expected >= 0) & (expected <= size)).all(1)
    if not counted.any():
        return None
    if not len(after):
        return False
    misses = np.abs(keypoints_of(after)[0, counted, :2] - expected[counted])
    return bool((np.median(misses, axis=0) <= SLACK * np.abs(step)).all())
