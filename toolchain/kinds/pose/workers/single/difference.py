from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.pose.workers.similarity import keypoints_of
from toolchain.kinds.pose.workers.single.comparison import PoseComparison, Poses
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import Disagreement, DrawnBox


class MovedPose(Differences):
    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        """Measures how far the keypoints have moved and the score has changed, if either model is sure of a pose."""
        old_rows = self.reader.decode(theirs)
        new_rows = self.reader.decode(ours)
        old = Poses.from_rows([old_rows])
        new = Poses.from_rows([new_rows])
        comparison = PoseComparison(ours=new, theirs=old, size=self.reader.size, settings=self.reader.settings)
        similarity = float(comparison.similarity[0])
        lower, higher = sorted([float(old.scores[0]), float(new.scores[0])])

        if comparison.is_found_again[0]:
            boxes = _drawn(old_rows, "float") + _drawn(new_rows, "built")
        else:
            boxes = _drawn(old_rows, "lost") + _drawn(new_rows, "new")
        summary = f"similarity {similarity:.2f}; score {new.scores[0]:.2f}, and {old.scores[0]:.2f} in float"
        amount = higher - lower * similarity if higher >= CONFIDENT else 0.0
        return Difference(amount, Disagreement(summary, boxes=boxes))


def _drawn(rows: Array, kind: str) -> list[DrawnBox]:
    return [
        DrawnBox(
            kind=kind,
            corners=row[:4].round(1).tolist(),
            text=f"{row[4]:.2f}",
            points=points[points[:, 2] >= SEEN, :2].round(1).tolist(),
        )
        for row, points in zip(rows, keypoints_of(rows), strict=True)
    ]
