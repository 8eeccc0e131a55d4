"""Finds the boxes that a variant has lost or gained in one image, for the report."""

from collections import Counter

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import Disagreement, DrawnBox

MOST_BOXES = 30


class LostAndNewBoxes(Differences):
    reader: BoxReader

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        """Compares the confident boxes of both models, and draws them all."""
        if not self.reader.has_answers:
            return super().__call__(theirs, ours, truth)
        old = self.reader.decode(theirs)
        new = self.reader.decode(ours)
        judged = self._judged(old, new, if_matched="float", if_alone="lost")
        judged += self._judged(new, old, if_matched="built", if_alone="new")

        amount = sum(change for change, _ in judged)
        boxes = [box for _, box in judged]
        counts = Counter(box.kind for box in boxes)
        summary = f"{counts['lost']} lost, {counts['new']} new, {counts['float']} kept"
        return Difference(amount, Disagreement(summary, boxes=boxes))

    def _judged(self, rows: Array, others: Array, *, if_matched: str, if_alone: str) -> list[tuple[float, DrawnBox]]:
        """Gives each confident box with how much it differs from the other model's box for the same object.

        That is the score which the other box lacks, and any change in what follows the class.
        """
        geometry = self.reader.geometry
        judged = []
        for row in rows[rows[:, 4] >= CONFIDENT][:MOST_BOXES]:
            same_class = others[:, 5] == row[5]
            same_place = overlaps(row[None], others)[0] >= SAME_OBJECT
            rivals = others[same_class & same_place]
            rival_score = float(rivals[:, 4].max(initial=0))
            change = max(float(row[4]) - rival_score, 0.0)
            if len(rivals) and len(row) > 6:
                change += rival_score * (1 - float(geometry.overlaps(row[None], rivals).max()))
            box = DrawnBox(
                kind=if_matched if rival_score >= CONFIDENT else if_alone,
                corners=row[:4].astype(float).round(1).tolist(),
                text=f"{self.name_of(row[5])} {row[4]:.2f}",
            )
            judged.append((change, geometry.drawn(row, box)))
        return judged
