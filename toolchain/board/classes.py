"""Class scores in any usual form. Classes lie along the first axis, and any further axes are pixels."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import softmax

LEAST_PROBABILITY = 1e-6
HUGE_SCORE = 1e30  # takes the place of infinity, so that differences stay finite
SUM_SLACK = 0.05  # a quantized softmax does not quite sum to 1
TIE = 0.5  # in log odds: rounding may turn a closer call, and nobody is the worse for it


class Form(Enum):
    """What a model's class scores are."""

    NUMBERS = auto()  # the class itself, as after ArgMax
    LOGITS = auto()
    SOFTMAX = auto()
    SIGMOIDS = auto()  # a probability for each class, whatever the others have

    @classmethod
    def of(cls, references: Iterable[Array]) -> Form:
        """Finds the form from all of the float model's answers, since a single one may look like another form."""
        are_whole_numbers = True
        are_from_0_to_1 = True
        sums = []
        for values in references:
            if len(values) != 1 or (values != values.round()).any():
                are_whole_numbers = False
            if ((values < 0) | (values > 1)).any():
                are_from_0_to_1 = False
            if not (are_whole_numbers or are_from_0_to_1):
                return cls.LOGITS
            sums.append(float(values.sum(0).mean()) if len(values) > 1 else 0.0)
        if are_whole_numbers:
            return cls.NUMBERS
        if abs(np.median(sums) - 1) <= SUM_SLACK and max(sums) <= 1 + SUM_SLACK:
            return cls.SOFTMAX
        return cls.SIGMOIDS

    def scores(self, values: Array) -> Array:
        """Returns a finite score for each class. A model's single score is that of class 1 against class 0."""
        values = np.nan_to_num(values.astype(np.float32)).clip(-HUGE_SCORE, HUGE_SCORE)
        if len(values) > 1 or self is Form.NUMBERS:
            return values
        class_0 = np.zeros_like(values) if self is Form.LOGITS else 1 - values
        return np.concatenate([class_0, values])

    def answer(self, values: Array) -> Array:
        """Gives the class that scores best, and of several the first."""
        if values.ndim > 1 and len(values) > 1:
            return _best_of_maps(self.scores(values) if np.isnan(values.max()) else values)
        scores = self.scores(values)
        if self is Form.NUMBERS:
            return np.asarray(scores[0].round().clip(-1, 2**24), np.int64)
        return np.asarray(scores.argmax(0), np.int64)

    def margin(self, values: Array) -> Array:
        """Returns the log odds of the answer against the runner-up."""
        if self is Form.NUMBERS:
            return np.ones(values.shape[1:])
        best_two = np.partition(self.scores(values), -2, axis=0)[-2:]
        if self is not Form.LOGITS:
            best_two = np.log(best_two.clip(min=LEAST_PROBABILITY))
        second, best = best_two
        return np.asarray(best - second)

    def probabilities(self, values: Array) -> Array:
        scores = self.scores(values)
        return softmax(scores, 0) if self is Form.LOGITS else scores

    def moved(self, ours: Array, theirs: Array) -> float:
        """Returns the share of one sample's probability that went elsewhere."""
        if self is Form.NUMBERS:
            return float(self.answer(ours) != self.answer(theirs))
        after = self.probabilities(ours)
        before = self.probabilities(theirs)
        return min(1.0, float(np.abs(after - before).sum() / max(1.0, (after + before).sum())))


def _best_of_maps(scores: Array) -> Array:
    """Does what `argmax` does along the first axis. Where each class is a plane, numpy would transpose them all."""
    if scores.strides[0] == scores.itemsize:
        return np.asarray(scores.argmax(0), np.int64)
    best = scores.max(0)
    is_later = np.ones(best.shape, bool)
    classes = np.zeros(best.shape, np.min_scalar_type(len(scores)))
    for plane in scores[:-1]:
        is_later &= plane != best
        classes += is_later
    return classes.astype(np.int64)


def is_clear(margins: Array) -> Array:
    """Tells where the float model's answer is no near tie. The standard is lower where all the logits are small."""
    return np.asarray(margins >= min(TIE, float(np.median(margins)) / 4))
