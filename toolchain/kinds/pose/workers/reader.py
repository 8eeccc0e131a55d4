from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.answers import SEEN, Scene
from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError
from toolchain.kinds.detection.binding import SET_KEYPOINTS
from toolchain.kinds.detection.board.suppression import areas
from toolchain.kinds.detection.workers.geometry import Agreement, Geometry
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.pose.single import FAMILIES
from toolchain.kinds.pose.workers.similarity import (
    FILLED,
    SAME_CONFIDENCE,
    SAME_KEYPOINT,
    SAME_POSE,
    keypoints_of,
    nearness,
    similarity_to_labels,
)
from toolchain.kinds.pose.workers.single.reader import SinglePoseReader
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.explanation import DrawnBox
from toolchain.records.reading import Reading

SURE = 0.5  # the confidence from which a keypoint's place is checked


class Keypoints(Geometry):
    """The geometry of poses, which are alike by COCO's object keypoint similarity."""

    ROW = f"{Geometry.ROW}, then x, y and a confidence for each keypoint"

    def takes(self, columns: int) -> bool:
        return columns > 0 and columns % 3 == 0

    def verify(self, confident: Array) -> None:
        super().verify(confident)
        points = keypoints_of(confident)
        near, far = np.split(confident[:, None, :4], 2, axis=2)
        from_centre = np.abs(points[..., :2] - (near + far) / 2)
        is_at_its_box = (from_centre <= 2 * (far - near)).all(2)
        if points[..., 2].max() > 1.5 or is_at_its_box.mean() < 0.5:
            raise MisfitError("the keypoints do not lie at their boxes", SET_KEYPOINTS)

    def overlaps(self, rows: Array, others: Array) -> Array:
        theirs = keypoints_of(others)
        weights = theirs[..., 2].clip(1e-3, 1)
        near = nearness(keypoints_of(rows)[:, None], theirs, FILLED * areas(others), self.settings)
        return np.asarray((near * weights).sum(2) / weights.sum(1))

    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array:
        return similarity_to_labels(scene.in_image(keypoints_of(rows)[..., :2]), labels, self.settings)

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        built = keypoints_of(ours)
        floats = keypoints_of(theirs)
        near = nearness(built, floats, FILLED * areas(theirs), self.settings)
        seen = floats[..., 2] >= SURE
        confidence = 1 - np.abs(built[..., 2] - floats[..., 2])
        yield Agreement(name="keypoints, place", values=self.overlaps(ours, theirs).diagonal(), least=SAME_POSE)
        for number in range(seen.shape[1]):
            yield Agreement(name=f"keypoint {number}, place", values=near[seen[:, number], number], least=SAME_KEYPOINT)
            yield Agreement(name=f"keypoint {number}, confidence", values=confidence[:, number], least=SAME_CONFIDENCE)

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        points = row[6:].reshape(-1, 3)
        return replace(box, points=points[points[:, 2] >= SEEN, :2].round(1).tolist())


class PoseReader(BoxReader):
    GEOMETRY = Keypoints
    FOLLOWS = "keypoints"


def reader_for(contract: Contract, code: Files, reading: Reading) -> PoseReader | SinglePoseReader:
    """Makes the reader that the decoder needs: of one pose, or of a detector's."""
    kind = SinglePoseReader if (reading.decoder or contract.decoder) in FAMILIES else PoseReader
    return kind(contract, code, reading)
