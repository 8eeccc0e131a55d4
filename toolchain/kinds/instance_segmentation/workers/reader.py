from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import cv2
import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings
from toolchain.board.placement import place
from toolchain.board.preprocess import without_far_ends
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.geometry import Agreement, Geometry
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.detection.workers.reader import BoxReader
from toolchain.kinds.instance_segmentation.board.decoders import mask_logits
from toolchain.kinds.workers.digest import Digest
from toolchain.records.explanation import DrawnBox

SAME_MASK = 0.8


class Masks(Geometry):
    """The geometry of masks, which are compared on the model's own grid, as Ultralytics does."""

    ROW = f"{Geometry.ROW}, then the mask's logits on a grid in the shape of the input, row by row"

    def takes(self, columns: int) -> bool:
        try:
            return mask_logits(np.empty((0, 6 + columns)), self.picture.width, self.picture.height).ndim == 3
        except MisfitError:
            return False

    def overlaps(self, rows: Array, others: Array) -> Array:
        return _overlaps(self.masks(rows), self.masks(others), empty=1.0)

    def overlaps_with_labels(self, rows: Array, labels: Sequence[Box], scene: Scene) -> Array:
        ours = self.masks(rows)
        _, down, across = ours.shape
        theirs = np.array([cv2.resize(self._painted(box, scene), (across, down)) > 0 for box in labels])
        if not any((box.shape or {}).get("keeps_overlap") for box in labels):
            # Ultralytics gives a pixel that two masks share to the smaller object.
            taken = np.zeros((down, across), bool)
            for at in np.argsort(theirs.sum((1, 2)), kind="stable"):
                theirs[at] &= ~taken
                taken |= theirs[at]
        return _overlaps(ours, theirs, empty=0.0)

    def agreements(self, ours: Array, theirs: Array) -> Iterator[Agreement]:
        yield Agreement(name="masks, overlap", values=self.overlaps(ours, theirs).diagonal(), least=SAME_MASK)

    def drawn(self, row: Array, box: DrawnBox) -> DrawnBox:
        (mask,) = self.masks(row[None])
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        stride = self.picture.width / mask.shape[1]
        outlines = [((contour.ravel() + 0.5) * stride).round(1).tolist() for contour in contours]
        return replace(box, outlines=outlines or None)

    def masks(self, rows: Array) -> Array:
        """Gives each row's mask on the model's grid, cut off at its box."""
        logits = mask_logits(rows, self.picture.width, self.picture.height)
        _, grid_rows, grid_columns = logits.shape
        down = np.arange(grid_rows) * self.picture.height / grid_rows
        across = np.arange(grid_columns) * self.picture.width / grid_columns
        in_rows = (down >= rows[:, 1:2]) & (down < rows[:, 3:4])
        in_columns = (across >= rows[:, 0:1]) & (across < rows[:, 2:3])
        return np.asarray((logits > 0) & in_rows[:, :, None] & in_columns[:, None])

    def _painted(self, box: Box, scene: Scene) -> Array:
        """Paints a label's mask as it lies in the input."""
        canvas = np.zeros((self.picture.height, self.picture.width), np.uint8)
        shape = box.shape or {}
        for polygon in shape.get("polygons", ()):
            cv2.fillPoly(canvas, [scene.in_input(np.reshape(polygon, (-1, 2))).astype(np.int32)], (1,))
        if "runs" in shape and not box.crowd:
            mask = without_far_ends(_unpacked(shape["runs"], scene), self.picture)
            where = place(mask.shape[1], mask.shape[0], self.picture)
            in_input, in_image = where.overlap(self.picture)
            canvas[in_input] = cv2.resize(mask, (where.width, where.height))[in_image]
        return canvas


class MaskReader(BoxReader):
    GEOMETRY = Masks
    FOLLOWS = "mask_weights"

    def digest(self, outputs: Tensors) -> Digest:
        """Keeps the rows with one bit for each cell of their masks. Those compress to almost nothing."""
        rows = self.decode(outputs)
        cells = rows.shape[1] - 6
        bits = np.empty((0, cells), bool)
        if len(rows):
            bits = cast(Masks, self.geometry).masks(rows).reshape(-1, cells)
        return Digest.of(outputs, answer=rows[:, :6].copy(), masks=np.packbits(bits, axis=1), cells=np.array(cells))

    def decode(self, outputs: Tensors) -> Array:
        rows = super().decode(outputs)
        if not isinstance(outputs, Digest):
            return rows
        return np.hstack([rows, np.unpackbits(outputs.found["masks"], axis=1, count=int(outputs.found["cells"]))])

    def for_answers(self, outputs: Tensors, settings: Settings) -> tuple[Array, Settings]:
        rows = self.decode(outputs)
        if isinstance(outputs, Digest):  # as logits, its bits put a mask's edge halfway between two cells
            rows[:, 6:] -= 0.5
        return rows, settings


def _overlaps(masks: Array, others: Array, empty: float) -> Array:
    """Gives the intersection over union of each mask with each of the others, and `empty` where both are."""
    ours = masks.reshape(len(masks), -1).astype(np.float32)
    theirs = others.reshape(len(others), -1).astype(np.float32)
    shared = ours @ theirs.T
    either = ours.sum(1)[:, None] + theirs.sum(1) - shared
    return np.where(either > 0, shared / either.clip(min=1), empty)


def _unpacked(runs: Mapping[str, Any], scene: Scene) -> Array:
    """Decodes a mask from COCO's run lengths, which are a list of numbers or a compressed string."""
    from pycocotools import mask as run_lengths  # only labels need it, and not every toolchain that digests has it

    size = [scene.height, scene.width]
    counts = runs["counts"]
    try:
        if runs["size"] != size or (isinstance(counts, list) and sum(counts) != scene.height * scene.width):
            raise ValueError("it has another size than its image")
        packed = {"size": size, "counts": counts}
        if isinstance(counts, list):
            packed = run_lengths.frPyObjects(packed, scene.height, scene.width)
        return np.asarray(run_lengths.decode(packed))
    except (ValueError, TypeError, OverflowError) as error:
        raise BuildError(f"A `segmentation` of the labels cannot be read: {error}.", "Export them again.") from None
