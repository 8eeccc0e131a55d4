"""Holds a variant's objects to the float model's. mAP goes by the order of scores, and a program by their values."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.boxes import CONFIDENT, Matches, partners
from toolchain.kinds.detection.workers.geometry import Geometry
from toolchain.kinds.workers.checks import Check, alike

BOXES_FOUND, BOX_SCORES = 0.9, 0.9  # 0.98, 0.94
CLASS_BOXES_FOUND, CLASS_BOX_SCORES = 0.8, 0.7  # the boxes of one class often lie in one image, and err together
BOX_OVERLAP = {"small": 0.78, "medium": 0.85, "large": 0.85}  # 0.88, 0.92, 0.94
SURE = 0.7  # a range that was cut short shows only in the best scores
LIKE_SCORE = 0.5  # a box that keeps less of its score is not found again
OVERLAP_SPREAD = 0.1


class Comparison:
    """It keeps only the boxes of each image, since masks are large."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.ours: list[Array] = []
        self._theirs: list[Array] = []
        self._agreements: defaultdict[tuple[str, float], list[Array]] = defaultdict(list)

    def add(self, ours: Array, theirs: Array) -> None:
        self.ours.append(ours[:, :6].astype(np.float64))
        self._theirs.append(theirs[:, :6].astype(np.float64))
        sure = theirs[theirs[:, 4] >= CONFIDENT]
        if ((best := partners(sure, ours)[0]) >= 0).any():
            for name, values, least in self._geometry.agreements(ours[best[best >= 0]], sure[best >= 0]):
                self._agreements[name, least].append(values)

    @property
    def best_score(self) -> float:
        """The float model's."""
        return float(max(rows[:, 4].max(initial=0) for rows in self._theirs))

    def checks(self, confident: float = CONFIDENT) -> Iterator[Check]:
        """Boxes may be lost, or new."""
        kept, added = Matches.of(self._theirs, self.ours, confident), Matches.of(self.ours, self._theirs, confident)
        yield from _of_matches(kept, "found again", "score kept")
        yield from _of_matches(added, "which float finds too", "float's score over the variant's")
        for size, part in kept.by_size():
            overlaps = part.overlaps[part.scores > 0]
            yield Check.of_mean(f"{size} boxes, overlap", overlaps, BOX_OVERLAP[size], OVERLAP_SPREAD)
        yield from alike(
            Check.of_mean(name, np.concatenate(values), least, OVERLAP_SPREAD)
            for (name, least), values in self._agreements.items()
        )


def _of_matches(matches: Matches, found: str, scored: str) -> Iterator[Check]:
    sizes = {f"{size} boxes": part for size, part in matches.by_size()}
    sure = {f"{name} from {SURE}": part.where(part.boxes[:, 4] >= SURE) for name, part in sizes.items()}
    labels = matches.boxes[:, 5]
    classes = {f"boxes of class {label:.0f}": matches.where(labels == label) for label in np.unique(labels)}
    yield _found(f"boxes, {found}", matches, BOXES_FOUND)
    yield _scored(f"boxes, {scored}", matches, BOX_SCORES)
    for parts, least_found, least_score in (
        (sizes, BOXES_FOUND, BOX_SCORES),
        (sure, BOXES_FOUND, BOX_SCORES),
        (classes, CLASS_BOXES_FOUND, CLASS_BOX_SCORES),
    ):
        yield from alike(_found(f"{name}, {found}", part, least_found) for name, part in parts.items())
        yield from alike(_scored(f"{name}, {scored}", part, least_score) for name, part in parts.items())


def _found(name: str, matches: Matches, least: float) -> Check:
    return Check.of_share(name, matches.score_kept >= LIKE_SCORE, least)


def _scored(name: str, matches: Matches, least: float) -> Check:
    return Check.of_mean(name, matches.score_kept[matches.scores > 0], least)
