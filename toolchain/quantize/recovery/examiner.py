"""How far a candidate is from the float model, in the task's own terms.

A few dozen images without labels must tell small gains apart. So where the task's metric moves in jumps,
this measures a smooth relative of it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from toolchain.data.feed import Feed
from toolchain.graphs.runtime import Array, Session, Tensors
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.validate.judge import METRICS
from toolchain.validate.metrics.cases import Case, Exam
from toolchain.validate.metrics.generic import MEANINGFUL
from toolchain.validate.reader import Reader, through

# The loss up to which a result is good, and nothing more is tried.
GOOD = {"classification": 0.08, "detection": 0.1, "segmentation": 0.03, "embedding": 0.01, "generic": 0.03}
FAINT = 0.1  # a detector that scores nothing higher has found nothing


class Examiner:
    def __init__(self, plain: Candidate, feed: Feed, reader: Reader) -> None:
        self._feed, self._reader, self._task = feed, reader, reader.task
        self._floats = list(through(plain.tail, Session(plain.floats).outputs_for(feed)))
        self._answers = [reader.decode(outputs) for outputs in self._floats]
        if self._task == "detection":
            if not reader.has_decoder or not any(rows.size and rows[:, 4].max() > FAINT for rows in self._answers):
                self._task = "generic"
        elif self._task == "embedding" and not np.std(self._answers, axis=0).any():
            self._task = "generic"
        self.good = GOOD[self._task]

    def loss(self, candidate: Candidate, samples: int | None = None) -> float:
        """From 0 for equal to 1 for unrelated, rounded so that a CPU's last bits decide nothing."""
        pairs = list(zip(self._outputs(candidate, samples), self._floats, self._answers, strict=False))
        if self._task == "classification":
            loss = float(np.mean([_moved_probability(self._reader.decode(ours), answer) for ours, _, answer in pairs]))
        elif self._task == "detection":
            shared, total = np.sum([_box_overlap(self._reader.decode(ours), answer) for ours, _, answer in pairs], 0)
            loss = 1 - shared / total if total else 0.0
        else:
            cases = [Case(ours, theirs, {}, None) for ours, theirs, _ in pairs]
            exam = Exam(cases, lambda: iter(self._floats), False, self._reader.picture, self._reader.decode, {})
            loss = 1 - METRICS[self._task](exam).scores["agreement"]
        return round(float(np.nan_to_num(loss, nan=1.0)), 4)

    def collapsed_channels(self, candidate: Candidate) -> list[str]:
        """Channels that vary in float, and hold one value in int8."""
        found, ours = [], list(self._outputs(candidate, None))
        for name, first in self._floats[0].items():
            if first.ndim < 2 or any(each[name].shape != first.shape for each in (*ours, *self._floats)):
                continue
            axis = min(range(1, first.ndim), key=lambda at: first.shape[at] if first.shape[at] > 1 else np.inf)
            lively, flat = _spread(self._floats, name, axis) > MEANINGFUL, _spread(ours, name, axis) == 0
            found += [f"{name}[{'..., ' if axis > 1 else ':, '}{channel}]" for channel in np.flatnonzero(lively & flat)]
        return found

    def _outputs(self, candidate: Candidate, samples: int | None) -> Iterator[Tensors]:
        return through(candidate.tail, Session(candidate.quantized()).outputs_for(islice(self._feed, samples)))


def _spread(outputs: Sequence[Tensors], name: str, axis: int) -> Array:
    values = np.stack([np.moveaxis(each[name], axis, 0) for each in outputs], 1).astype(np.float32)
    return np.asarray(np.ptp(values.reshape(len(values), -1), axis=1))


def _moved_probability(ours: Array, theirs: Array) -> float:
    """The total variation distance: the chance that an answer drawn from the two would have to differ."""
    both = np.stack([ours.ravel(), theirs.ravel()]).astype(np.float64)
    if both[1].min() < 0 or both[1].sum() > 1.05:  # logits
        both = both if both.shape[1] > 1 else np.hstack([both, np.zeros((2, 1))])
        both = np.exp(both - both.max(1, keepdims=True))
        both /= both.sum(1, keepdims=True)
    return float(np.abs(both[0] - both[1]).sum() / min(2, both.shape[1]))


def _box_overlap(ours: Array, theirs: Array) -> tuple[float, float]:
    """How much of the boxes' weight has a like box on the other side, and all of it. Confident ones weigh most."""
    ours, theirs = (np.nan_to_num(rows.reshape(-1, 6)) for rows in (ours, theirs))
    a, b = ours[:, None], theirs[None]
    shared = (np.minimum(a[..., 2:4], b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)
    areas = (a[..., 2:4] - a[..., :2]).prod(-1) + (b[..., 2:4] - b[..., :2]).prod(-1)
    scores = np.minimum(a[..., 4], b[..., 4]) / np.maximum(a[..., 4], b[..., 4]).clip(min=1e-9)
    likeness = shared / (areas - shared).clip(min=1e-9) * np.sqrt(scores) * (a[..., 5] == b[..., 5])
    weights = ours[:, 4] ** 2, theirs[:, 4] ** 2
    matched = weights[0] @ likeness.max(1, initial=0) + weights[1] @ likeness.max(0, initial=0)
    return float(matched), float(weights[0].sum() + weights[1].sum())
