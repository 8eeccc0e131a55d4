"""Cuts an object out of a frame for a later stage of a pipeline. Calibration, the gate and a bundle all cut here."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.frames import Frame

ELONGATED = 1.5  # times its thickness, from which a line of text is read along its longer side
STEEPEST = math.radians(80)  # a line that rises more steeply is read downwards, as columns of Chinese are
LARGEST = 8  # times the frame's longer side. A larger outline is a detector's fault, and would take all memory


class Join(NamedTuple):
    """Which objects of an earlier stage a later one looks at, and how they are cut out. It is a manifest's `join`."""

    parent: str  # the stage that finds them
    crop: str  # box, outline, rotated or aligned
    width: int  # of the later stage's input
    height: int
    min_score: float
    classes: Sequence[int] | None = None
    min_size: float = 0
    max_crops: int | None = None
    margin: float = 0
    shift: Sequence[float] = (0, 0)
    keep_aspect: bool = False
    keypoints: Sequence[int] | None = None
    angle: float = 0
    template: Sequence[Sequence[float]] | None = None  # in the input's pixels
    border: str = "black"
    is_text: bool = False


class Crop(NamedTuple):
    """A parallelogram of a frame, as an image of this size. Places are complex numbers, x + y * 1j."""

    corner: complex  # where the crop's top left lies in the frame
    across: complex  # the step in the frame from one of the crop's columns to the next
    down: complex  # and from one row to the next
    width: int
    height: int

    @property
    def matrix(self) -> Array:
        """The 2 x 3 matrix from the crop's pixels to the frame's."""
        columns = np.array([self.across, self.down, self.corner], complex)
        return np.array([columns.real, columns.imag])

    def in_frame(self, points: Array) -> Array:
        """Maps rows of x and y from the crop's pixels to the frame's."""
        matrix = self.matrix
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def crop_of(answer: Answer, join: Join, width: int, height: int) -> Crop | None:
    """Gives an object's crop in a frame of this size. There is none for an object that has no area."""
    places = [*answer["box"], *np.ravel(answer.get("corners", ())), *np.ravel(answer.get("keypoints", ()))]
    if not np.isfinite(places).all():
        return None
    crop: Crop | None
    if join.crop == "box":
        crop = _box(answer, join, width, height)
    elif join.crop == "outline":
        crop = _outline(answer, join)
    elif join.crop == "rotated":
        crop = _rotated(answer, join)
    else:
        crop = _aligned(answer, join)
    if crop is None or min(crop.width, crop.height) < 1:
        return None
    is_flat = abs(np.linalg.det(crop.matrix[:, :2])) < 1e-9
    if is_flat:
        return None
    if join.crop == "outline" and max(crop.width, crop.height) > LARGEST * max(width, height):
        return None
    return crop


def cut_out(frame: Frame, crop: Crop, join: Join) -> Frame:
    """Gives a crop's pixels, in the frame's own order of colours."""
    if join.crop == "box":
        return Frame(_copied(frame.pixels, crop, join.border), frame.order)
    import cv2

    # As InsightFace, MediaPipe and PaddleOCR warp: their models have learned from such crops.
    interpolation = cv2.INTER_CUBIC if join.is_text else cv2.INTER_LINEAR
    warped = cv2.warpAffine(
        frame.pixels,
        crop.matrix,
        (crop.width, crop.height),
        flags=cv2.WARP_INVERSE_MAP | interpolation,
        borderMode=cv2.BORDER_REPLICATE if join.border == "edge" else cv2.BORDER_CONSTANT,
    )
    return Frame(warped.reshape(crop.height, crop.width, -1), frame.order)


def placed(answer: Answer, crop: Crop, width: int, height: int) -> Answer:
    """Moves what was found in a crop to the pixels of its frame, which has this size."""
    moved = answer.copy()
    if "corners" in answer:
        moved["corners"] = crop.in_frame(np.array(answer["corners"])).tolist()
    if "keypoints" in answer:
        points = np.array(answer["keypoints"], float)
        points[:, :2] = crop.in_frame(points[:, :2])
        moved["keypoints"] = points.tolist()
    if "box" in answer:
        corners = crop.in_frame(outline_of(answer))
        moved["box"] = np.clip([corners.min(0), corners.max(0)], 0, [width, height]).ravel().tolist()
    if "mask" in answer:
        moved["mask"] = _placed_mask(answer["mask"], crop, width, height)
    return moved


def outline_of(answer: Answer) -> Array:
    """Gives an object's four corners, which are its box's unless it has its own."""
    left, top, right, bottom = answer["box"]
    return np.array(answer.get("corners", [[left, top], [right, top], [right, bottom], [left, bottom]]), float)


def _box(answer: Answer, join: Join, width: int, height: int) -> Crop:
    """Takes whole pixels, so that the model's own resizing is the only one."""
    centre, size = _grown_box(answer, join, turn=1)
    first = centre - size / 2
    last = centre + size / 2
    left = round(first.real)
    top = round(first.imag)
    right = round(last.real)
    bottom = round(last.imag)
    if not join.keep_aspect:
        left = max(left, 0)
        top = max(top, 0)
        right = min(right, width)
        bottom = min(bottom, height)
    return Crop(corner=complex(left, top), across=1, down=1j, width=right - left, height=bottom - top)


def _rotated(answer: Answer, join: Join) -> Crop | None:
    """Turns the box about its centre, until the line from one keypoint to another has the join's angle in the crop."""
    start, end = _keypoints(answer, join)
    if start == end:
        return None
    turn = cmath.rect(1, cmath.phase(end - start) + math.radians(join.angle))
    centre, size = _grown_box(answer, join, turn)
    if join.keep_aspect:
        width = join.width
        height = join.height
    else:
        width = round(size.real)
        height = round(size.imag)
    return _around(centre, across=size.real * turn, down=size.imag * turn * 1j, width=width, height=height)


def _aligned(answer: Answer, join: Join) -> Crop | None:
    """Moves, turns and scales the keypoints onto the template, with the least squared error there."""
    found = _keypoints(answer, join)
    wanted = np.array(join.template) @ [1, 1j]
    spread = found - found.mean()
    correlation = np.vdot(spread, wanted - wanted.mean())
    if not correlation:
        return None
    step = np.vdot(spread, spread) / correlation  # in the frame, for one pixel of the crop
    centre = found.mean() + (complex(join.width, join.height) / 2 - wanted.mean()) * step
    step *= 1 + 2 * join.margin
    return _around(centre, across=step * join.width, down=step * join.height * 1j, width=join.width, height=join.height)


def _outline(answer: Answer, join: Join) -> Crop | None:
    """Straightens four corners, which may come in any order, and keeps their scale."""
    corners = _keypoints(answer, join) if join.keypoints else outline_of(answer) @ np.array([1, 1j])
    centre = corners.mean()
    first, second, third, fourth = corners[np.argsort(np.angle(corners - centre))]
    sides = [(second - first + third - fourth) / 2, (third - second + fourth - first) / 2]
    thickness = min(map(abs, sides))
    if not thickness:
        return None
    across, down = _reading_order(sides, is_text=join.is_text)
    across *= 1 + 2 * join.margin * thickness / abs(across)
    down *= 1 + 2 * join.margin * thickness / abs(down)
    return _around(centre, across=across, down=down, width=round(abs(across)), height=round(abs(down)))


def _reading_order(sides: list[complex], *, is_text: bool) -> tuple[complex, complex]:
    """Chooses which of two sides runs across the crop and which down, and which way each of them points."""
    shorter, longer = sorted(sides, key=abs)
    if is_text and abs(longer) >= ELONGATED * abs(shorter):
        across = longer
        down = shorter
    else:
        down, across = sorted(sides, key=lambda side: abs(side.real) / abs(side))
    if not -STEEPEST < cmath.phase(across) <= math.pi - STEEPEST:
        across = -across
    if (down / across).imag < 0:  # the crop would be a mirror image
        down = -down
    return across, down


def _grown_box(answer: Answer, join: Join, turn: complex) -> tuple[complex, complex]:
    """Gives the box's centre and size after the join's shift, aspect and margin, in MediaPipe's order."""
    left, top, right, bottom = answer["box"]
    width = right - left
    height = bottom - top
    shift = complex(join.shift[0] * width, join.shift[1] * height)
    centre = complex(left + right, top + bottom) / 2 + shift * turn
    size = complex(width, height)
    if join.keep_aspect:
        size = complex(join.width, join.height) * max(width / join.width, height / join.height)
    return centre, size * (1 + 2 * join.margin)


def _keypoints(answer: Answer, join: Join) -> Array:
    """Returns the places of the keypoints that the join names, or else of all."""
    points = np.array(answer["keypoints"])[:, :2] @ [1, 1j]
    return np.asarray(points[list(join.keypoints)] if join.keypoints else points)


def _around(centre: complex, *, across: complex, down: complex, width: int, height: int) -> Crop | None:
    """Gives the crop whose whole sides are `across` and `down`."""
    if min(width, height) < 1:
        return None
    corner = centre - (across + down) / 2
    return Crop(corner=corner, across=across / width, down=down / height, width=width, height=height)


def _copied(pixels: Array, crop: Crop, border: str) -> Array:
    """Takes an upright crop without OpenCV, which a model that is resized by Pillow does not need."""
    left = int(crop.corner.real)
    top = int(crop.corner.imag)
    inside = pixels[max(top, 0) : top + crop.height, max(left, 0) : left + crop.width]
    if inside.shape[:2] == (crop.height, crop.width) and min(left, top) >= 0:
        return inside
    rows = np.arange(top, top + crop.height)
    columns = np.arange(left, left + crop.width)
    padded = pixels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    if border == "black":
        padded[(rows < 0) | (rows >= pixels.shape[0])] = 0
        padded[:, (columns < 0) | (columns >= pixels.shape[1])] = 0
    return padded


def _placed_mask(mask: Array, crop: Crop, width: int, height: int) -> Array:
    import cv2

    return cv2.warpAffine(mask.astype(np.uint8), crop.matrix, (width, height), flags=cv2.INTER_NEAREST).astype(bool)
