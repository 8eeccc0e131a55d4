"""Detectors' outputs as rows of left, top, right, bottom, score and class, in the input's pixels."""

from collections.abc import Callable

import numpy as np

from toolchain.data.records import Array, Tensors
from toolchain.errors import BuildError

MIN_SCORE, MAX_OVERLAP, MAX_BOXES = 0.01, 0.65, 100


def yolox(outputs: Tensors, width: int, height: int) -> Array:
    """Rows of offsets and log sizes in grid cells, objectness, then classes."""
    rows = _table(outputs, "yolox", least_columns=6).copy()
    for strides in ((8, 16, 32), (8, 16, 32, 64)):
        cells = np.concatenate([_cells(-(-width // stride), -(-height // stride), stride) for stride in strides])
        if len(cells) == len(rows):
            rows[:, :2] = (rows[:, :2] + cells[:, :2]) * cells[:, 2:]
            rows[:, 2:4] = np.exp(rows[:, 2:4].clip(max=20)) * cells[:, 2:]
            return _suppressed(rows[:, :4], rows[:, 4:5] * rows[:, 5:])
    raise _misfit("yolox", outputs)


def yolov5(outputs: Tensors, width: int, height: int) -> Array:
    """Rows of centre and size, objectness, then classes."""
    rows = _table(outputs, "yolov5", least_columns=6)
    return _suppressed(_in_pixels(rows[:, :4], width, height), rows[:, 4:5] * rows[:, 5:])


def yolov8(outputs: Tensors, width: int, height: int) -> Array:
    """Columns of centre and size, then classes."""
    rows = _table(outputs, "yolov8", least_columns=5)
    return _suppressed(_in_pixels(rows[:, :4], width, height), rows[:, 4:])


def ssd(outputs: Tensors, width: int, height: int) -> Array:
    """TFLite's finished detections. TensorFlow 1 and 2 order the four outputs differently."""
    boxes = [value[0] for value in outputs.values() if value.ndim == 3 and value.shape[2] == 4]
    lists = [value[0] for value in outputs.values() if value.ndim == 2]
    counts = [int(value.item()) for value in outputs.values() if value.ndim < 2 and value.size == 1]
    if (len(boxes), len(lists)) != (1, 2):
        raise _misfit("ssd", outputs)
    classes, scores = sorted(lists, key=lambda values: bool((values != values.round()).any()))
    corners = boxes[0][:, [1, 0, 3, 2]] * [width, height, width, height]
    found = np.column_stack([corners, scores, classes])[: counts[0] if counts else None]
    return found[found[:, 4] >= MIN_SCORE]


DECODERS: dict[str, Callable[[Tensors, int, int], Array]] = {
    "yolox": yolox,
    "yolov5": yolov5,
    "yolov8": yolov8,
    "yolo11": yolov8,
    "ssd": ssd,
}


def _table(outputs: Tensors, decoder: str, least_columns: int) -> Array:
    """The first output with a row for each candidate, of which there are more than there are classes."""
    first = next(iter(outputs.values()))
    if first.ndim != 3 or min(first.shape[1:]) < least_columns:
        raise _misfit(decoder, outputs)
    rows: Array = first[0] if first.shape[1] >= first.shape[2] else first[0].T
    return rows


def _cells(across: int, down: int, stride: int) -> Array:
    rows, columns = np.divmod(np.arange(across * down), across)
    return np.column_stack([columns, rows, np.full(across * down, stride)])


def _in_pixels(boxes: Array, width: int, height: int) -> Array:
    """Exports for TFLite give boxes from 0 to 1. The centres of a whole grid in pixels go far beyond that."""
    return boxes * [width, height, width, height] if boxes[:, :2].max() <= 2 else boxes


def _suppressed(centred: Array, class_scores: Array) -> Array:
    """The best class of each box, then non-maximum suppression within each class."""
    corners = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])
    found = np.column_stack([corners, class_scores.max(1), class_scores.argmax(1)])
    found = found[found[:, 4] >= MIN_SCORE]
    found = found[np.argsort(-found[:, 4], kind="stable")]
    kept: list[Array] = []
    while len(found) and len(kept) < MAX_BOXES:
        best, rest = found[0], found[1:]
        kept.append(best)
        shared = (np.minimum(best[2:4], rest[:, 2:4]) - np.maximum(best[:2], rest[:, :2])).clip(min=0).prod(1)
        areas = (best[2:4] - best[:2]).prod() + (rest[:, 2:4] - rest[:, :2]).prod(1)
        found = rest[(rest[:, 5] != best[5]) | (shared <= MAX_OVERLAP * (areas - shared))]
    return np.array(kept).reshape(-1, 6)


def _misfit(decoder: str, outputs: Tensors) -> BuildError:
    shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in outputs.items())
    return BuildError(
        f"The {decoder} decoder cannot read this model's outputs: {shapes}.",
        "Choose another `decoder` in models.toml, or write your own as module:function.",
    )
