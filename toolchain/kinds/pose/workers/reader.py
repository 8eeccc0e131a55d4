from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.board.decoding import MisfitError
from toolchain.errors import BuildError
from toolchain.kinds.detection.board.suppression import areas
from toolchain.kinds.detection.workers.geometry import Agreement, Geometry
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.pose.board.decoders import SET_KEYPOINTS
from toolchain.records.explanation import DrawnBox

COCO_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
FILLED = 0.53  # of a box, where the object's own area is unknown
SEEN = 0.5
SAME_POSE, SAME_KEYPOINT, SAME_CONFIDENCE = 0.9, 0.8, 0.85


class Keypoints(Geometry):
    """Two poses are alike by COCO's object keypoint similarity."""

    ROW = f"{Geometry.ROW}, then x, y and a confidence for each keypoint"

    def takes(self, columns: int) -> bool:
        return columns > 0 and columns % 3 == 0

    def verify(self, confident: Array) -> None:
        super().verify(confident)
        points, (near, far) = _points(confident), np.split(confident[:, None, :4], 2, axis=2)
        beside = (np.abs(points[..., :2] - (near + far) / 2) <= 2 * (far - near)).all(2)
        if points[..., 2].max() > 1.5 or 2 * beside.sum() < beside.size:
            raise MisfitError("the keypoints do not lie at their boxes", SET_KEYPOINTS)

    def overlaps(self, rows: Array, others: Array) -> Array:
        ours, theirs = _points(rows)[:, None], _points(others)
        weights = theirs[..., 2].clip(1e-3, 1)
        return np.asarray((self._nearness(ours, theirs, FILLED * areas(others)) * weights).sum(2) / weights.sum(1))

    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array:
        ours, shapes = scene.in_image(_points(rows)[..., :2]), [box.shape or {} for box in labels]
        given = [shape.get("keypoints") or [0.0] * 3 * ours.shape[1] for shape in shapes]
        if (count := max(map(len, given), key=lambda each: each != 3 * ours.shape[1]) // 3) != ours.shape[1]:
            raise BuildError(
                f"The labels have {count} keypoints for each object, and the model has {ours.shape[1]}.",
                'Use labels like those that it was trained on, or set task = "detection".',
            )
        theirs = np.reshape(given, (len(labels), -1, 3))
        sizes = [
            shape.get("area") or FILLED * box.width * box.height for shape, box in zip(shapes, labels, strict=True)
        ]
        labelled = theirs[..., 2] > 0
        nearness = self._nearness(ours[:, None], theirs, np.array(sizes))
        return np.asarray((nearness * labelled).sum(2) / labelled.sum(1).clip(min=1))

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        built, floats = _points(ours), _points(theirs)
        nearness, seen = self._nearness(built, floats, FILLED * areas(theirs)), floats[..., 2] >= SEEN
        confidence = 1 - np.abs(built[..., 2] - floats[..., 2])
        yield Agreement("keypoints, place", self.overlaps(ours, theirs).diagonal(), SAME_POSE)
        for number in range(seen.shape[1]):
            yield Agreement(f"keypoint {number}, place", nearness[seen[:, number], number], SAME_KEYPOINT)
            yield Agreement(f"keypoint {number}, confidence", confidence[:, number], SAME_CONFIDENCE)

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        points = row[6:].reshape(-1, 3)
        return replace(box, points=points[points[:, 2] >= SEEN, :2].round(1).tolist())

    def _nearness(self, ours: Array, theirs: Array, sizes: Array) -> Array:
        """Of each keypoint. `sizes` are the areas of their objects."""
        count = theirs.shape[1]
        sigmas = np.array(self.settings.sigmas or (COCO_SIGMAS if count == len(COCO_SIGMAS) else [1 / count] * count))
        if len(sigmas) != count:
            raise BuildError(f"models.toml gives {len(sigmas)} `sigmas` for {count} keypoints.", "Give one for each.")
        distances = ((ours[..., :2] - theirs[..., :2]) ** 2).sum(-1)
        return np.asarray(np.exp(-distances / (8 * sigmas**2 * sizes.clip(min=1e-9)[:, None])))


class PoseReader(BoxReader):
    GEOMETRY = Keypoints


def _points(rows: Array) -> Array:
    return rows[:, 6:].reshape(len(rows), -1, 3)
