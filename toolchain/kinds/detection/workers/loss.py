"""What recovery lowers for a detector: the share of its boxes that the two models do not both find."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, Matches, likeness
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.workers.loss import Loss

FAINT = 0.1  # a detector that scores nothing higher has found nothing
HARMLESS_FADING = 0.15  # The boxes of one size may lose this share of their scores.
FEWEST_BOXES = 4  # Fewer of one size say nothing of its scores.


def loss_for(reader: BoxReader, floats: Sequence[Tensors]) -> Loss:
    """Gives the loss of boxes, or that of plain values if the float model finds nothing."""
    if reader.has_answers and any((reader.decode(each)[:, 4] > FAINT).any() for each in floats):
        return UnmatchedBoxes(reader, floats)
    return Loss(reader, floats)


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
        if not total:
            return 0.0
        # Large boxes have most of the weight, and would hide a stride whose scores fade.
        sizes = Matches.between(answers, found, CONFIDENT).by_size()
        kept = [each.scores.sum() / each.boxes[:, 4].sum() for _, each in sizes if len(each) >= FEWEST_BOXES]
        least_kept = min(1, min(kept, default=1) + HARMLESS_FADING)
        return float(1 - matched / total * least_kept)

    def values(self, outputs: Tensors) -> Tensors:
        return self._beside(outputs)

    def _matched_weight(self, ours: Array, theirs: Array) -> tuple[float, float]:
        """Gives the weight of the boxes that both models have, and that of all boxes. Confident ones weigh most."""
        in_place = overlaps(ours, theirs)
        if in_place.size:
            in_place = np.minimum(in_place, self._geometry.overlaps(ours, theirs))
        alike = likeness(ours, theirs, in_place)
        our_weights = ours[:, 4] ** 2
        their_weights = theirs[:, 4] ** 2
        matched = our_weights @ alike.max(1, initial=0) + their_weights @ alike.max(0, initial=0)
        return float(matched), float(our_weights.sum() + their_weights.sum())
