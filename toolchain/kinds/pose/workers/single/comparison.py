"""Holds one pose to the float model's pose for the same picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.pose.workers.similarity import (
    SAME_CONFIDENCE,
    SAME_KEYPOINT,
    SAME_POSE,
    keypoints_of,
    nearness,
)
from toolchain.kinds.workers.checks import Check, alike

# Such a model is shown a crop around one person, who typically covers this share of it. Its errors are a share of the
# input, whatever the size of a box around the keypoints that happen to be seen.
FRAMED = 0.2
SAME_SUBJECT = 0.5  # in similarity. Below it, two models have most likely picked different people
LIKE_SCORE = 0.5  # a pose that keeps less of its score is not found again
POSES_FOUND = 0.9
POSE_SCORES = 0.9
SPREAD = 0.1


@dataclass(frozen=True, kw_only=True)
class Poses:
    """One model's pose in each of several pictures. Where it has none, the score and the confidences are 0."""

    scores: Array
    keypoints: Array  # pictures x keypoints x (x, y and confidence)

    @classmethod
    def from_rows(cls, answers: Sequence[Array]) -> Self:
        """Gathers the decoded answers for several pictures, each of which has one row or none."""
        rows = np.stack([each[0] if len(each) else np.zeros(each.shape[1]) for each in answers])
        return cls(scores=rows[:, 4], keypoints=keypoints_of(rows))

    @property
    def confidences(self) -> Array:
        return self.keypoints[..., 2]


class PoseComparison:
    """A variant's poses beside the float model's, for the same pictures."""

    def __init__(self, *, ours: Poses, theirs: Poses, size: tuple[int, int], settings: Settings) -> None:
        self._ours = ours
        self._theirs = theirs
        areas = np.full(len(theirs.scores), FRAMED * size[0] * size[1])
        self._nearness = nearness(ours.keypoints, theirs.keypoints, areas, settings)
        # A keypoint that the float model does not see is wherever its noise happens to be highest.
        self._seen = theirs.confidences >= np.minimum(SEEN, theirs.confidences.max(1, keepdims=True))

    @property
    def similarity(self) -> Array:
        """The similarity in each picture, over the keypoints that the float model sees, weighted by its confidence."""
        weights = np.where(self._seen, self._theirs.confidences.clip(min=1e-3), 0)
        return np.asarray((self._nearness * weights).sum(1) / weights.sum(1))

    @property
    def is_found_again(self) -> Array:
        return np.asarray((self.similarity >= SAME_SUBJECT) & (self._ours.scores >= LIKE_SCORE * self._theirs.scores))

    def checks(self, confident: float = CONFIDENT) -> Iterator[Check]:
        """Checks that confident poses are found again, with their scores and their keypoints."""
        ours = self._ours.scores
        theirs = self._theirs.scores
        sure = theirs >= confident
        added = ours >= confident
        found = self.is_found_again
        yield Check.of_share("poses, found again", found[sure], POSES_FOUND)
        yield Check.of_mean("poses, score kept", ours[sure] / theirs[sure], POSE_SCORES)
        yield Check.of_mean("poses, float's score over the variant's", theirs[added] / ours[added], POSE_SCORES)
        yield Check.of_mean("keypoints, place", self.similarity[sure & found], SAME_POSE, SPREAD)
        yield from alike(self._keypoint_checks(sure & found))

    def _keypoint_checks(self, pictures: Array) -> Iterator[Check]:
        same_confidence = 1 - np.abs(self._ours.confidences - self._theirs.confidences)
        for number in range(self._seen.shape[1]):
            near = self._nearness[pictures & self._seen[:, number], number]
            yield Check.of_mean(f"keypoint {number}, place", near, SAME_KEYPOINT, SPREAD)
            yield Check.of_mean(
                f"keypoint {number}, confidence", same_confidence[pictures, number], SAME_CONFIDENCE, SPREAD
            )
