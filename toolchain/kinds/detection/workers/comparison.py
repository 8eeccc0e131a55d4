"""Holds a variant's objects to the float model's. mAP goes by the order of scores, and a program by their values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.workers.boxes import CONFIDENT, Matches, of_each_size, partners
from toolchain.kinds.detection.workers.geometry import Geometry
from toolchain.kinds.workers.checks import Check, alike
from toolchain.kinds.workers.regions import REGIONS, cells_at

BOXES_FOUND = 0.9
BOX_SCORES = 0.9
# The boxes of one class often lie in one image, and err together.
CLASS_BOXES_FOUND = 0.8
CLASS_BOX_SCORES = 0.7
BOX_OVERLAP = {"small": 0.78, "medium": 0.85, "large": 0.85}
SURE = 0.7  # a range that was cut short shows only in the best scores
LIKE_SCORE = 0.5  # a box that keeps less of its score is not found again
OVERLAP_SPREAD = 0.1


@dataclass(frozen=True, kw_only=True)
class Division:
    """One way to divide boxes into parts that are judged alike."""

    parts: dict[str, Array]  # by its name, which boxes a part has
    least_found: float = BOXES_FOUND
    least_score: float = BOX_SCORES

    def judged(self, checks: Iterator[Check]) -> list[Check]:
        """Gives the checks of its parts that count. That of the whole always does, however few its boxes are."""
        is_whole = list(self.parts) == ["boxes"]
        return list(checks) if is_whole else alike(checks)


class Comparison:
    """The objects of both models in all images. Only their boxes are kept, since masks are large."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.ours: list[Array] = []
        self._theirs: list[Array] = []
        # By an agreement's name and limit: rows of an object's box, score and class, and then its value.
        self._agreements: defaultdict[tuple[str, float], list[Array]] = defaultdict(list)

    def add(self, ours: Array, theirs: Array) -> None:
        """Adds one image's objects."""
        self.ours.append(ours[:, :6].astype(np.float64))
        self._theirs.append(theirs[:, :6].astype(np.float64))
        sure = theirs[theirs[:, 4] >= CONFIDENT]
        partner_of, _ = partners(sure, ours)
        for row, partner in zip(sure, partner_of, strict=True):
            if partner < 0:
                continue
            for name, values, least in self._geometry.agreements(ours[partner][None], row[None]):
                self._agreements[name, least] += [np.append(row[:6], value) for value in values]

    @property
    def best_score(self) -> float:
        """The float model's highest score in any image."""
        return float(max(rows[:, 4].max(initial=0) for rows in self._theirs))

    def checks(self, confident: float = CONFIDENT) -> Iterator[Check]:
        """Makes every check for all the boxes, and for each size, class and region."""
        kept = Matches.between(self._theirs, self.ours, confident)
        added = Matches.between(self.ours, self._theirs, confident)
        yield from self._score_checks(kept, found="found again", scored="score kept")
        yield from self._score_checks(added, found="which float finds too", scored="float's score over the variant's")
        yield from self._overlap_checks(kept.where(kept.scores > 0))
        yield from self._shape_checks()

    def _score_checks(self, matches: Matches, *, found: str, scored: str) -> Iterator[Check]:
        kept = matches.score_kept
        is_paired = matches.scores > 0
        for division in self._divisions(matches.boxes):
            parts = division.parts.items()
            yield from division.judged(
                Check.of_share(f"{name}, {found}", kept[part] >= LIKE_SCORE, division.least_found)
                for name, part in parts
            )
            yield from division.judged(
                Check.of_mean(f"{name}, {scored}", kept[part & is_paired], division.least_score) for name, part in parts
            )

    def _overlap_checks(self, paired: Matches) -> Iterator[Check]:
        """Checks how well paired boxes overlap. A small box has a lower limit, and a part the mean of its boxes'."""
        limits = np.zeros(len(paired))
        for size, part in of_each_size(paired.boxes).items():
            limits[part] = BOX_OVERLAP[size]
            yield Check.of_mean(f"{size} boxes, overlap", paired.overlaps[part], BOX_OVERLAP[size], OVERLAP_SPREAD)
        for division in (_classes(paired.boxes), self._regions(paired.boxes)):
            yield from alike(
                Check.of_mean(f"{name}, overlap", paired.overlaps[part], _mean_limit(limits[part]), OVERLAP_SPREAD)
                for name, part in division.parts.items()
                if part.any()
            )

    def _shape_checks(self) -> Iterator[Check]:
        """Checks what an object has beside its box, such as a mask or keypoints."""
        whole: list[Check] = []
        parts: list[Check] = []
        for (name, least), listed in self._agreements.items():
            rows = np.reshape(listed, (-1, 7))
            values = rows[:, 6]
            whole.append(Check.of_mean(name, values, least, OVERLAP_SPREAD))
            for division in (_classes(rows), self._regions(rows)):
                parts += (
                    Check.of_mean(f"{title}, {name}", values[part], least) for title, part in division.parts.items()
                )
        yield from alike(whole)
        yield from alike(parts)

    def _divisions(self, boxes: Array) -> Iterator[Division]:
        sizes = {f"{size} boxes": part for size, part in of_each_size(boxes).items()}
        yield Division(parts={"boxes": np.ones(len(boxes), bool)})
        yield Division(parts=sizes)
        yield Division(parts={f"{name} from {SURE}": part & (boxes[:, 4] >= SURE) for name, part in sizes.items()})
        yield _classes(boxes)
        yield self._regions(boxes)

    def _regions(self, boxes: Array) -> Division:
        """Divides boxes by where their centres lie."""
        picture = self._geometry.picture
        centres = (boxes[:, :2] + boxes[:, 2:4]) / 2
        cells = cells_at(across=centres[:, 0] / picture.width, down=centres[:, 1] / picture.height)
        return Division(parts={f"boxes {each.title}": np.isin(cells, each.cells) for each in REGIONS})


def _classes(boxes: Array) -> Division:
    labels = boxes[:, 5]
    return Division(
        parts={f"boxes of class {label:.0f}": labels == label for label in np.unique(labels)},
        least_found=CLASS_BOXES_FOUND,
        least_score=CLASS_BOX_SCORES,
    )


def _mean_limit(limits: Array) -> float:
    return round(float(limits.mean()), 2)
