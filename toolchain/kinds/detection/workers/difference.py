from collections import Counter

from toolchain.board.arrays import Tensors
from toolchain.kinds.detection.board.suppression import overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import Disagreement, DrawnBox

MOST_BOXES = 30


class LostAndNewBoxes(Differences):
    reader: BoxReader

    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        """A confident box counts by how much of its score the other side's like box lacks, and by its new shape."""
        if not self.reader.has_answers:
            return super().__call__(theirs, ours, truth)
        old = self.reader.decode(theirs)
        new = self.reader.decode(ours)
        boxes = []
        amount = 0.0
        geometry = self.reader.geometry
        for rows, others, matched, alone in ((old, new, "float", "lost"), (new, old, "built", "new")):
            for row in rows[rows[:, 4] >= CONFIDENT][:MOST_BOXES]:
                alike = others[(others[:, 5] == row[5]) & (overlaps(row[None], others)[0] >= SAME_OBJECT)]
                rival = float(alike[:, 4].max(initial=0))
                text = f"{self.name_of(row[5])} {row[4]:.2f}"
                amount += max(float(row[4]) - rival, 0)
                if len(alike) and len(row) > 6:
                    amount += rival * (1 - float(geometry.overlaps(row[None], alike).max()))
                box = DrawnBox(matched if rival >= CONFIDENT else alone, row[:4].astype(float).round(1).tolist(), text)
                boxes.append(geometry.drawn(row, box))
        summary = "{lost} lost, {new} new, {float} kept".format_map(Counter(each.kind for each in boxes))
        return Difference(amount, Disagreement(summary, boxes=boxes))
