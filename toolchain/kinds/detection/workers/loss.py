from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, Matches, likeness
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.workers.loss import Loss

FAINT = 0.1  # a detector that scores nothing higher has found nothing
HARMLESS_FADING, FEWEST_BOXES = 0.15, 4  # of the scores of one size of box


def loss_for(reader: BoxReader, floats: Sequence[Tensors]) -> Loss:
    finds = reader.has_answers and any((reader.decode(each)[:, 4] > FAINT).any() for each in floats)
    return (UnmatchedBoxes if finds else Loss)(reader, floats)


class UnmatchedBoxes(Loss):
    good = 0.1

    def __init__(self, reader: BoxReader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._geometry = reader.geometry
        self._answers = [reader.decode(each) for each in floats]
        self._beside = reader.compared_values(floats)

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        found = [self.reader.decode(each) for each in outputs]
        answers = self._answers[: len(outputs)]
        matched, total = np.sum(list(map(self._matched_weight, found, answers)), 0)
        # Large boxes have most of the weight, and would hide a stride whose scores fade.
        sizes = Matches.of(answers, found, CONFIDENT).by_size()
        kept = [each.scores.sum() / each.boxes[:, 4].sum() for _, each in sizes if len(each) >= FEWEST_BOXES]
        return float(1 - matched / total * min(1, min(kept, default=1) + HARMLESS_FADING)) if total else 0.0

    def values(self, outputs: Tensors) -> Tensors:
        return self._beside(outputs)

    def _matched_weight(self, ours: Array, theirs: Array) -> tuple[float, float]:
        """How much of the boxes' weight has a like box on the other side, and all of it. Confident ones weigh most."""
        in_place = overlaps(ours, theirs)
        if in_place.size:
            in_place = np.minimum(in_place, self._geometry.overlaps(ours, theirs))
        alike = likeness(ours, theirs, in_place)
        weights = (ours[:, 4] ** 2, theirs[:, 4] ** 2)
        matched = weights[0] @ alike.max(1, initial=0) + weights[1] @ alike.max(0, initial=0)
        return float(matched), float(weights[0].sum() + weights[1].sum())
