"""Each task's smooth loss: from 0 for the float model's answers, to 1 for unrelated ones."""

import math
from collections.abc import Sequence

import numpy as np

from toolchain.data.records import Array, Tensors
from toolchain.validate.compare.boxes import CONFIDENT, Matches, likeness
from toolchain.validate.compare.classes import Form
from toolchain.validate.compare.embeddings import centred_cosines
from toolchain.validate.compare.masks import Overlaps, score_maps
from toolchain.validate.compare.values import tallied
from toolchain.validate.reader import Reader

FAINT = 0.1  # a detector that scores nothing higher has found nothing
HARMLESS_FADING, FEWEST_BOXES = 0.15, 4  # of the scores of one size of box


class Loss:
    """For outputs of unknown meaning, and wherever the float model's answers give a task nothing to go by."""

    good = 0.03  # up to which nothing more is tried

    def __init__(self, reader: Reader, floats: Sequence[Tensors]) -> None:
        self._reader, self._floats = reader, floats

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        """`outputs` are for the first samples, or for all."""
        return max((each.error_by_size() for each in tallied(zip(outputs, self._floats, strict=False))), default=0)

    def values(self, outputs: Tensors) -> Tensors:
        """Those that the gate compares value by value."""
        return outputs


class MovedProbability(Loss):
    good = 0.08

    def __init__(self, reader: Reader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._answers = [reader.decode(each).ravel() for each in floats]
        self._form = Form.of(self._answers)

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        pairs = zip(map(self._reader.decode, outputs), self._answers, strict=False)
        return float(np.mean([self._form.moved(ours.ravel(), theirs) for ours, theirs in pairs]))


class UnmatchedBoxes(Loss):
    good = 0.1

    def __init__(self, reader: Reader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._answers, self._read = [reader.decode(each) for each in floats], reader.read_outputs(floats)

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        found, answers = [self._reader.decode(each) for each in outputs], self._answers[: len(outputs)]
        matched, total = np.sum(list(map(_matched_weight, found, answers)), 0)
        # Large boxes have most of the weight, and would hide a stride whose scores fade.
        sizes = Matches.of(answers, found, CONFIDENT).by_size()
        kept = [each.scores.sum() / each.boxes[:, 4].sum() for _, each in sizes if len(each) >= FEWEST_BOXES]
        return float(1 - matched / total * min(1, min(kept, default=1) + HARMLESS_FADING)) if total else 0.0

    def values(self, outputs: Tensors) -> Tensors:
        return self._reader.beside_boxes(outputs, self._read)


class ChangedPixels(Loss):
    def __init__(self, reader: Reader, floats: Sequence[Tensors]) -> None:
        super().__init__(reader, floats)
        self._form = Form.of(map(self._maps, floats))
        self._answers = [self._form.answer(self._maps(each)) for each in floats]

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        overlaps = Overlaps()
        for ours, theirs in zip(outputs, self._answers, strict=False):
            overlaps.add(self._form.answer(self._maps(ours)), theirs.clip(min=0))
        return 1 - overlaps.weighted()

    def _maps(self, outputs: Tensors) -> Array:
        assert self._reader.picture
        return score_maps(self._reader.decode(outputs), self._reader.picture)


class TurnedEmbeddings(Loss):
    good = 0.01

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        ours, theirs = (
            np.array([self._reader.decode(each).ravel() for each in side[: len(outputs)]])
            for side in (outputs, self._floats)
        )
        return 1 - float(centred_cosines(ours, theirs).mean()) if theirs.std(0).any() else super().__call__(outputs)


def loss_for(reader: Reader, floats: Sequence[Tensors]) -> Loss:
    if reader.finds_boxes and any((reader.decode(each)[:, 4] > FAINT).any() for each in floats):
        return UnmatchedBoxes(reader, floats)
    by_task = {"classification": MovedProbability, "segmentation": ChangedPixels, "embedding": TurnedEmbeddings}
    return by_task.get(reader.task, Loss)(reader, floats)


def is_better(loss: float, than: float, by_share: float) -> bool:
    """On a scale without end. Near 1, where several faults hide each other, a small step is a large gain."""
    after, before = (-math.log(max(1 - each, 1e-4)) for each in (loss, than))
    return after <= before * (1 - by_share)


def _matched_weight(ours: Array, theirs: Array) -> tuple[float, float]:
    """How much of the boxes' weight has a like box on the other side, and all of it. Confident ones weigh most."""
    alike, weights = likeness(ours, theirs), (ours[:, 4] ** 2, theirs[:, 4] ** 2)
    matched = weights[0] @ alike.max(1, initial=0) + weights[1] @ alike.max(0, initial=0)
    return float(matched), float(weights[0].sum() + weights[1].sum())
