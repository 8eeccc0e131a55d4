"""Finds a model that gives a picture among those whose outputs are said to have no known meaning.

Its error would be held against the whole picture, of which it changes little. So a variant that was worse than
plain resizing would pass.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.records.score import Doubt

SHORTEST_SIDE = 64
SAME_PICTURE = 0.9  # the correlation of its brightness with the input's


def doubt_of_pictures(samples: Iterable[tuple[Array, Tensors]]) -> Doubt | None:
    """Doubts a model whose output looks like its input. Each sample is its pixels, and the float model's outputs."""
    likeness: dict[str, list[float]] = {}
    for pixels, outputs in samples:
        for name, values in outputs.items():
            likeness.setdefault(name, []).append(max(_correlations(values, pixels), default=0.0))
    for name, correlations in likeness.items():
        if np.median(correlations) >= SAME_PICTURE:
            return Doubt(
                reason=f"The output {name!r} is a picture like the input, and `generic` passes any such picture.",
                causes=['Set `task = "image_to_image"`, which holds the error against what the model changes.'],
            )
    return None


def _correlations(values: Array, pixels: Array) -> Iterator[float]:
    """Yields the values' correlation with the pixels, for each layout in which they are at least as large a picture."""
    height, width, channels = pixels.shape
    squeezed = np.atleast_3d(np.squeeze(values))
    if squeezed.ndim > 3:
        return
    for picture in (squeezed, squeezed.transpose(1, 2, 0)):
        down, across, count = picture.shape
        if count in (channels, 3) and down >= max(height, SHORTEST_SIDE) and across >= max(width, SHORTEST_SIDE):
            gray = picture.mean(axis=2, dtype=np.float32)
            brightness = cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA)
            with np.errstate(all="ignore"):  # a flat picture has no correlation
                correlation = np.corrcoef(brightness.ravel(), pixels.mean(axis=2).ravel())[0, 1]
            yield float(np.nan_to_num(correlation))
