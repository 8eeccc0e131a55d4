from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.kinds.pose.workers.single.comparison import PoseComparison, Poses
from toolchain.kinds.pose.workers.single.reader import SinglePoseReader
from toolchain.kinds.workers.loss import Loss

HARMLESS_FADING = 0.05  # of the scores, which move a little with any rounding


class MovedKeypoints(Loss):
    """A loss by how far the keypoints have moved and the scores have changed. Confident poses weigh most."""

    good = 0.04

    def __init__(self, reader: SinglePoseReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._answers = [reader.decode(each) for each in floats]
        self._beside = reader.compared_values(floats)

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        ours = Poses.from_rows([self.reader.decode(each) for each in outputs])
        theirs = Poses.from_rows(self._answers[: len(outputs)])
        comparison = PoseComparison(ours=ours, theirs=theirs, size=self.reader.size, settings=self.reader.settings)
        higher = np.maximum(ours.scores, theirs.scores).clip(min=1e-9)
        score_kept = (np.minimum(ours.scores, theirs.scores) / higher + HARMLESS_FADING).clip(max=1)
        kept = np.where(higher > 1e-9, comparison.similarity * score_kept, 1)
        return float(1 - np.average(kept, weights=higher**2))

    def values(self, outputs: Tensors) -> Tensors:
        return self._beside(outputs)
