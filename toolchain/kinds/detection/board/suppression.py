"""Chooses a detector's boxes among its candidates. A row has left, top, right, bottom, score, class, and the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings

MOST_CANDIDATES = 30_000  # as in Ultralytics
LEAST_AVERAGED = 0.5  # MediaPipe's least score. It is fixed, so that `min_score` moves no box
BLOCK = 128  # So many candidates are compared with each other at once.


class Candidates(NamedTuple):
    boxes: Array  # centre and size, in pixels
    scores: Array  # a column for each class
    more: Array  # keypoints, mask weights or an angle

    def ranked(self, settings: Settings) -> Array:
        """Gives a row for each that scores enough, the best first."""
        if settings.multi_label:
            at, label = np.divmod(np.flatnonzero(self.scores >= settings.min_score), self.scores.shape[1])
        else:
            at = np.flatnonzero(self.scores.max(1) >= settings.min_score)
            label = self.scores[at].argmax(1)
        scores = self.scores[at, label]
        order = (-scores).argsort(kind="stable")[:MOST_CANDIDATES]
        at = at[order]
        columns = [corners_of(self.boxes[at]), scores[order, None], label[order, None], self.more[at]]
        return np.concatenate(columns, axis=1)


def corners_of(centred: Array) -> Array:
    """Turns rows of centre and size into rows of left, top, right and bottom."""
    centres = centred[:, :2]
    halves = centred[:, 2:4] / 2
    return np.concatenate([centres - halves, centres + halves], 1)


def overlaps(rows: Array, others: Array) -> Array:
    """Gives the intersection over union of each of the rows with each of the others."""
    shared = intersections(rows, others)
    return np.asarray(shared / np.maximum(areas(rows)[:, None] + areas(others) - shared, 1e-9))


def intersections(rows: Array, others: Array) -> Array:
    """Gives the area that each of the rows shares with each of the others."""
    # Both come as 4 x rows x others, so that numpy's inner loops are long and contiguous.
    ours = rows[:, :4].T[:, :, None]
    theirs = others[:, :4].T.copy()[:, None]
    across, down = np.maximum(np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2]), 0)
    return np.asarray(across * down)


def areas(rows: Array) -> Array:
    return np.asarray((rows[:, 2] - rows[:, 0]) * (rows[:, 3] - rows[:, 1]))


def suppressed(
    ranked: Array, settings: Settings, overlap: Callable[[Array, Array], Array] = overlaps, *, greedy: bool = True
) -> Array:
    """Does non-maximum suppression within each class. Unless it is `greedy`, a dropped box still drops others."""

    def clashes(rows: Array, others: Array) -> Array:
        return np.asarray((rows[:, 5:6] == others[:, 5]) & (overlap(rows, others) > settings.max_overlap))

    kept: list[int] = []
    for start in range(0, len(ranked), BLOCK):
        block = ranked[start : start + BLOCK]
        dropped = np.zeros(len(block), bool)
        if start:
            earlier = ranked[kept] if greedy else ranked[:start]
            dropped |= clashes(earlier, block).any(0)
        within = clashes(block, block)
        for at in range(len(block)):
            is_kept = not dropped[at]
            if is_kept:
                kept.append(start + at)
            if is_kept or not greedy:
                dropped |= within[at]
        if len(kept) >= settings.max_boxes:
            break
    return ranked[kept[: settings.max_boxes]]


def averaged(ranked: Array, settings: Settings) -> Array:
    """Does MediaPipe's weighted suppression.

    A box that is kept becomes the mean, by score, of itself and the confident boxes that it drops. So do its keypoints.
    """
    kept = suppressed(ranked, settings)
    means = kept.copy()
    free = ranked[ranked[:, 4] >= LEAST_AVERAGED]
    for best, mean in zip(kept, means):
        dropped = (free[:, 5] == best[5]) & (overlaps(best[None], free)[0] > settings.max_overlap)
        if dropped.any() and best[4] >= LEAST_AVERAGED:
            mean[:] = np.average(free[dropped], axis=0, weights=free[dropped, 4])
            mean[4:6] = best[4:6]
            free = free[~dropped]
    return means


def own_boxes(found: Array, settings: Settings) -> Array:
    """Chooses among the rows of a user's decoder as our decoders do among their candidates."""
    return suppressed(best_first(scoring_enough(found, settings)), settings)


def own_lines(found: Array, settings: Settings) -> Array:
    """Chooses among a user's lines of text. They keep their order, and their upright boxes may rightly overlap."""
    rows = scoring_enough(found, settings)
    best = np.argsort(-rows[:, 4], kind="stable")[: settings.max_boxes]
    return rows[np.sort(best)]


def scoring_enough(found: Array, settings: Settings) -> Array:
    """Keeps those of a user's rows that are finite and reach `min_score`. There may be none."""
    if not found.size:
        columns = found.shape[1] if found.ndim == 2 else 0
        return np.empty((0, max(columns, 6)))
    rows = found.astype(np.result_type(found.dtype, np.float32), copy=False)
    return np.asarray(rows[np.isfinite(rows).all(1) & (rows[:, 4] >= settings.min_score)])


def best_first(rows: Array) -> Array:
    return rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_CANDIDATES]]
