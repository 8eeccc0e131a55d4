"""Reads the candidates of detectors that give some for each cell of their grids."""

from __future__ import annotations

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings, probabilities, sigmoid, softmax
from toolchain.kinds.detection.board.grids import cells, grid, in_pixels, levels, pyramids, table
from toolchain.kinds.detection.board.suppression import Candidates

BINS = 16  # of the distribution from which YOLOv8 reads each side of a box
YOLOV5_ANCHORS = ((10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326))
YUNET_STRIDES = (8, 16, 32)
# The anchors in each cell, by stride.
MEDIAPIPE_LAYOUTS = ({8: 2, 16: 6}, {16: 2, 32: 6}, {8: 2, 16: 2, 32: 6}, {4: 1})


def yolov8(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    rows = table(outputs, 4, width, height)
    return Candidates(in_pixels(rows[:, :4], width, height, rows), *_parted(rows[:, 4:], settings))


def yolov5(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    rows = table(outputs, 5, width, height, anchors=(1, 2, 3, 4))
    scores, more = _parted(rows[:, 5:], settings)
    return Candidates(in_pixels(rows[:, :4], width, height, rows), rows[:, 4:5] * scores, more)


def yolox(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    rows = table(outputs, 5, width, height)
    strides = next(strides for strides, count in pyramids(width, height) if count == len(rows))
    scores, more = _parted(rows[:, 5:], settings)
    return Candidates(_from_offsets(rows, cells(width, height, strides)), rows[:, 4:5] * scores, more)


def yolox_maps(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    maps = levels(outputs, width, height)
    rows = np.vstack([np.hstack(each) for each in maps.values()])
    if rows.shape[1] < 6:
        raise MisfitError("their maps have too few channels for a box, objectness and a class")
    scores = probabilities(rows[:, 4:])
    return Candidates(_from_offsets(rows, cells(width, height, list(maps))), scores[:, :1] * scores[:, 1:], rows[:, :0])


def yolov5_maps(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    """A second map at each stride holds mask weights."""
    as_maps = {name: _anchors_as_channels(value) for name, value in outputs.items()}
    maps, anchors = levels(as_maps, width, height), settings.anchors or YOLOV5_ANCHORS
    count, channels = len(anchors[0]) // 2, [each.shape[1] for each in maps[max(maps)]]
    if len(maps) != len(anchors) or any(each % count for each in channels) or channels[0] < 6 * count:
        cure = "Set `anchors` in the model's `decode` table."
        raise MisfitError(f"they are not {len(anchors)} maps with {count} anchors in each cell", cure)
    parts = (np.vstack(each) for each in zip(*maps.values()))
    rows, *more = (each.reshape(len(each) * count, -1) for each in parts)
    rows, at = probabilities(rows), np.repeat(cells(width, height, list(maps)), count, 0)
    priors = np.vstack([np.tile(np.reshape(each, (-1, 2)), (len(m[0]), 1)) for each, m in zip(anchors, maps.values())])
    boxes = np.hstack([(2 * rows[:, :2] - 0.5 + at[:, :2]) * at[:, 2:], (2 * rows[:, 2:4]) ** 2 * priors])
    return Candidates(boxes, rows[:, 4:5] * rows[:, 5:], np.hstack([rows[:, :0], *more]))


def yolov8_maps(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    """What follows the classes may be a map at each stride, or one output with a column for each cell."""
    maps = levels(outputs, width, height)
    at, (sides, *rest) = cells(width, height, list(maps)), (np.vstack(each) for each in zip(*maps.values()))
    if not rest:
        sides, *rest = np.split(sides, [4 * BINS], axis=1)
    if sides.shape[1] not in (4, 4 * BINS, 4 * BINS + 4) or not rest[0].shape[1]:
        raise MisfitError("their maps do not start with the four sides of a box, and go on with classes")
    scores, *more = rest
    if more and more[0].shape[1] == 1:  # Rockchip's sum of the scores, by which its C code skips cells
        del more[0]
    more += [each.reshape(-1, len(at)).T for each in outputs.values() if each.shape[-1] == len(at)]
    if sides.shape[1] > 4:
        sides = softmax(sides.reshape(len(at), 4, -1)) @ np.arange(sides.shape[1] // 4)
    boxes = np.hstack([at[:, :2] + 0.5 + (sides[:, 2:] - sides[:, :2]) / 2, sides[:, :2] + sides[:, 2:]]) * at[:, 2:]
    return Candidates(boxes, probabilities(scores), np.hstack([scores[:, :0], *more]))


def yunet(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    """The five landmarks follow, as x and y."""
    at, parts = cells(width, height, YUNET_STRIDES), []
    for kind, columns in (("bbox", 4), ("cls", 1), ("obj", 1), ("kps", 10)):
        names = [f"{kind}_{stride}" for stride in YUNET_STRIDES]
        if not outputs.keys() >= set(names):
            raise MisfitError(f"they lack {', '.join(names)}")
        if sum(outputs[name].size for name in names) != len(at) * columns:
            raise MisfitError(f"{names[0]} fits no grid of a {width} x {height} input")
        parts.append(np.vstack([outputs[name].reshape(-1, columns) for name in names]))
    boxes, classes, objects, points = parts
    scores = np.sqrt(classes.clip(0, 1) * objects.clip(0, 1))
    return Candidates(_from_offsets(boxes, at), scores, (points + np.tile(at[:, :2], 5)) * at[:, 2:])


def mediapipe(outputs: Tensors, width: int, height: int, settings: Settings) -> Candidates:
    """Keypoints follow, as x and y."""
    tables = sorted((each[0] for each in outputs.values() if each.ndim == 3), key=lambda each: each.shape[1])
    if len(tables) != 2 or tables[0].shape != (len(tables[1]), 1) or tables[1].shape[1] % 2 or tables[1].shape[1] < 4:
        raise MisfitError("they are not a table of boxes and one of scores")
    logits, rows = tables
    for layout in MEDIAPIPE_LAYOUTS:
        if sum(np.prod(grid(width, height, stride)) * count for stride, count in layout.items()) == len(rows):
            at = np.vstack([np.repeat(cells(width, height, [stride]), count, 0) for stride, count in layout.items()])
            centres = (at[:, :2] + 0.5) * at[:, 2:]
            points = rows[:, 4:] + np.tile(centres, rows.shape[1] // 2 - 2)
            return Candidates(np.hstack([rows[:, :2] + centres, rows[:, 2:4]]), sigmoid(logits), points)
    raise MisfitError(f"their {len(rows)} rows fit no grid of a {width} x {height} input")


def _parted(columns: Array, settings: Settings) -> tuple[Array, Array]:
    """The classes, and what follows them."""
    classes = settings.classes or columns.shape[1] - settings.trailing
    if not 0 < classes <= columns.shape[1] - settings.trailing:
        raise MisfitError(f"{columns.shape[1]} columns follow the box, which are too few")
    return columns[:, :classes], columns[:, classes:]


def _from_offsets(rows: Array, at: Array) -> Array:
    """Rows start with an offset from their cell's corner and a log size, in cells."""
    return np.asarray(np.hstack([rows[:, :2] + at[:, :2], np.exp(rows[:, 2:4].clip(max=20))]) * at[:, 2:])


def _anchors_as_channels(value: Array) -> Array:
    """Some exports give 1 x anchors x rows x columns x values."""
    return value.transpose(0, 1, 4, 2, 3).reshape(1, -1, *value.shape[2:4]) if value.ndim == 5 else value
