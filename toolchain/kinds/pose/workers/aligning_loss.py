"""The loss of a face detector whose keypoints align the crops of an embedding, which feels their least move."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.suppression import areas
from toolchain.kinds.detection.workers.boxes import CONFIDENT, partners
from toolchain.kinds.detection.workers.loss import UnmatchedBoxes
from toolchain.kinds.pose.workers import loss as usual
from toolchain.kinds.pose.workers.reader import PoseReader
from toolchain.kinds.pose.workers.similarity import keypoints_of
from toolchain.kinds.pose.workers.single.reader import SinglePoseReader
from toolchain.kinds.workers.loss import Loss

# Of a face's size. MobileFaceNet's cosine falls by about 0.01 at this, and by 0.07 at three times as much.
HARMLESS_MOVE = 0.01
FACE_KEYPOINTS = (5, 6)  # any other object is cut out by its box


def loss_for(reader: PoseReader | SinglePoseReader, floats: Sequence[Tensors]) -> Loss:
    """Gives the stricter loss for a detector of faces, and the usual one for any other model."""
    loss = usual.loss_for(reader, floats)
    if not (isinstance(reader, PoseReader) and isinstance(loss, UnmatchedBoxes)):
        return loss
    found = next(rows for rows in map(reader.decode, floats) if len(rows))
    return MovedFaces(reader, floats) if keypoints_of(found).shape[1] in FACE_KEYPOINTS else loss


class MovedFaces(UnmatchedBoxes):
    """A loss that is good only if the boxes are, and their keypoints move by no more than HARMLESS_MOVE."""

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        pairs = zip(map(self.reader.decode, outputs), self._answers, strict=False)
        moves = np.concatenate([relative_moves(ours, theirs) for ours, theirs in pairs])
        moved = self.good * float(moves.mean()) / HARMLESS_MOVE if len(moves) else 0.0
        return min(1.0, max(super().__call__(outputs), moved))


def relative_moves(ours: Array, theirs: Array) -> Array:
    """Gives how far the keypoints have moved, as a share of its size, for each confident object that both find."""
    confident = theirs[theirs[:, 4] >= CONFIDENT]
    if not (len(confident) and len(ours)):
        return np.empty(0)
    partner, _ = partners(confident, ours)
    wanted = confident[partner >= 0]
    given = ours[partner[partner >= 0]]
    distances = np.linalg.norm(keypoints_of(given)[..., :2] - keypoints_of(wanted)[..., :2], axis=2)
    return np.asarray(distances.mean(1) / np.sqrt(areas(wanted)).clip(min=1))
