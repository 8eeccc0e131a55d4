"""How one sample's answer differs between the float model and a variant, in the terms of the task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from toolchain.data.records import Array, Tensors
from toolchain.release.selftest import distance
from toolchain.validate.compare.boxes import CONFIDENT, SAME_OBJECT

MOST_BOXES, SHOWN_CLASSES = 30, 3


@dataclass(frozen=True)
class Difference:
    amount: float  # by which samples are ranked
    summary: str
    details: dict[str, Any] = field(default_factory=dict)
    changed_pixels: Array | None = None


def name_of(number: float, labels: Sequence[str]) -> str:
    return labels[int(number)].partition(",")[0] if 0 <= number < len(labels) else f"class {int(number)}"


def of_values(theirs: Tensors, ours: Tensors) -> Difference:
    error, name = max((distance([ours[name]], [theirs[name]]), name) for name in theirs if name in ours)
    return Difference(error, f"{name} is off by {error:.1%}")


def of_classes(theirs: Array, ours: Array, labels: Sequence[str], truth: object) -> Difference:
    before, after = _probabilities(theirs.ravel(), ours.ravel())
    moved, changed = float(np.abs(before - after).sum() / 2), before.argmax() != after.argmax()
    shown = dict.fromkeys([before.argmax(), after.argmax(), *np.argsort(-np.maximum(before, after), kind="stable")[:4]])
    rows = [
        {"label": name_of(at, labels), "float": round(before[at], 3), "built": round(after[at], 3)}
        | ({"true": True} if at == truth else {})
        for at in list(shown)[:SHOWN_CLASSES]
    ]
    summary = "Another answer" if changed else "The same answer"
    return Difference(int(changed) + moved, f"{summary}; {moved:.0%} of the probability moves", {"classes": rows})


def of_boxes(theirs: Array, ours: Array, labels: Sequence[str]) -> Difference:
    """A confident box counts by how much of its score the other side's like box lacks."""
    before, after = (rows[np.isfinite(rows).all(1)] for rows in (theirs.reshape(-1, 6), ours.reshape(-1, 6)))
    boxes, amount = [], 0.0
    for rows, others, matched, alone in ((before, after, "float", "lost"), (after, before, "built", "new")):
        for row in rows[rows[:, 4] >= CONFIDENT][:MOST_BOXES]:
            rival = _best_score(row, others)
            amount += max(float(row[4]) - rival, 0)
            kind = matched if rival >= CONFIDENT else alone
            text = f"{name_of(row[5], labels)} {row[4]:.2f}"
            boxes.append({"kind": kind, "corners": [round(float(each), 1) for each in row[:4]], "text": text})
    lost, new, kept = (sum(each["kind"] == kind for each in boxes) for kind in ("lost", "new", "float"))
    return Difference(amount, f"{lost} lost, {new} new, {kept} kept", {"boxes": boxes})


def of_masks(theirs: Array, ours: Array) -> Difference:
    changed = theirs != ours
    return Difference(float(changed.mean()), f"{changed.mean():.1%} of the pixels change class", {}, changed)


def _probabilities(theirs: Array, ours: Array) -> Array:
    both = np.nan_to_num(np.stack([theirs, ours]).astype(np.float64), posinf=1e30, neginf=-1e30)
    logits = both[0].min() < 0 or both[0].sum() > 1.05
    if both.shape[1] == 1:
        both = np.hstack([np.zeros((2, 1)) if logits else 1 - both, both])
    if logits:
        both = np.exp(both - both.max(1, keepdims=True))
        both /= both.sum(1, keepdims=True)
    return both


def _best_score(row: Array, others: Array) -> float:
    shared = (np.minimum(row[2:4], others[:, 2:4]) - np.maximum(row[:2], others[:, :2])).clip(min=0).prod(1)
    areas = (row[2:4] - row[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(1)
    alike = (others[:, 5] == row[5]) & (shared >= SAME_OBJECT * (areas - shared))
    return float(others[alike, 4].max(initial=0))
