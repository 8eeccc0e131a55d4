"""Lines of text as a detector's rows: the upright box around each, its score, class 0, then its four corners."""

from __future__ import annotations

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings, probabilities

THINNEST = 3  # pixels


def db(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
    """Reads the map of Differentiable Binarization. It marks the core of each line, which is grown to the whole."""
    import cv2

    first = next(iter(outputs.values()))
    if first.size != width * height or first.squeeze().shape != (height, width):
        raise MisfitError(f"the first is not one map of {width} x {height}")
    values = first.reshape(height, width)
    chances = probabilities(values if np.isfinite(values).all() else np.nan_to_num(values))
    cores = (chances > settings.pixel_score).view(np.uint8)
    contours, _ = cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rows = []
    for contour in contours[: settings.max_boxes]:
        core = cv2.minAreaRect(contour)
        centre, (across, down), angle = core
        if min(across, down) < THINNEST:
            continue
        score = _mean_inside(chances, cv2.boxPoints(core))
        if score >= settings.min_score:
            growth = settings.unclip * across * down / (across + down)
            corners = _clockwise(cv2.boxPoints((centre, (across + growth, down + growth), angle)))
            rows.append([*corners.min(0), *corners.max(0), score, 0, *corners.ravel()])
    rows.sort(key=lambda row: (row[1], row[0]))  # from the top, and then from the left
    return np.array(rows, np.float64).reshape(-1, 14)


def _mean_inside(chances: Array, corners: Array) -> float:
    import cv2

    left, top = np.floor(corners.min(0)).clip(0).astype(int)
    right, bottom = np.ceil(corners.max(0)).astype(int)
    window = chances[top : bottom + 1, left : right + 1]
    inside = cv2.fillPoly(np.zeros(window.shape, np.uint8), [(corners - [left, top]).astype(np.int32)], (1,))
    return float(window[inside > 0].mean())


def _clockwise(corners: Array) -> Array:
    """Orders four corners clockwise from the top left, so that a crop along them is upright."""
    from_left = sorted(corners.tolist(), key=lambda corner: corner[0])
    top_left, bottom_left = sorted(from_left[:2], key=lambda corner: corner[1])
    top_right, bottom_right = sorted(from_left[2:], key=lambda corner: corner[1])
    return np.array([top_left, top_right, bottom_right, bottom_left])
