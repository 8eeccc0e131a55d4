"""Makes endless new pictures from a few dozen. They need no meaning, since the float model says what is right."""

import math
import random
from collections.abc import Iterator, Sequence, Set

import torch
from torch import Tensor
from torch.nn import functional

from toolchain.quantize.workers.learning.program import Values

# The largest changes.
ZOOM = 1.4
SHIFT = 0.2
CONTRAST = 1.3


def varied(samples: Sequence[Values], pictures: Set[str], seed: int) -> Iterator[Values]:
    """Yields the samples without end, with their pictures changed. Other inputs come as they are."""
    rng = random.Random(seed)
    spans = {name: _span(samples, name) for name in pictures}
    while True:
        for sample in rng.sample(samples, len(samples)):
            other = rng.choice(samples)
            draw = rng.random()
            # The same draw for every picture of a sample, so that a pair stays a pair.
            yield sample | {
                name: _mixed(sample[name], other[name], random.Random(draw)).clamp(*spans[name]) for name in pictures
            }


def _span(samples: Sequence[Values], name: str) -> tuple[float, float]:
    return min(float(each[name].min()) for each in samples), max(float(each[name].max()) for each in samples)


def _mixed(picture: Tensor, other: Tensor, rng: random.Random) -> Tensor:
    """Changes a picture, and half of the time puts a patch of the other one into it."""
    result = _changed(picture, rng)
    if rng.random() < 0.5:
        rows = _stretch_of(picture.shape[2], rng)
        columns = _stretch_of(picture.shape[3], rng)
        result[..., rows, columns] = _changed(other, rng)[..., rows, columns]
    return result


def _stretch_of(size: int, rng: random.Random) -> slice:
    length = round(size * rng.uniform(0.3, 0.8))
    first = rng.randint(0, size - length)
    return slice(first, first + length)


def _changed(picture: Tensor, rng: random.Random) -> Tensor:
    """Zooms, shifts, mirrors and tints a picture."""
    # Half are only shifted by whole pixels. Interpolation blurs, and ranges learned on blur are too narrow.
    zoom = ZOOM ** rng.uniform(-1, 1) if rng.random() < 0.5 else 1.0
    across = rng.uniform(-2 * SHIFT, 2 * SHIFT)
    down = rng.uniform(-2 * SHIFT, 2 * SHIFT)
    mirror = rng.choice((-1, 1))
    matrix = torch.tensor([[[zoom * mirror, 0, across], [0, zoom, down]]]).expand(len(picture), 2, 3)
    grid = functional.affine_grid(matrix, list(picture.shape), align_corners=False)
    mode = "nearest" if zoom == 1 else "bilinear"
    moved = functional.grid_sample(picture, grid, mode=mode, padding_mode="reflection", align_corners=False)

    mean = float(moved.mean())
    deviation = float(moved.std().nan_to_num())
    by_channel = torch.tensor([rng.gauss(0, 0.1) for _ in range(moved.shape[1])]).reshape(-1, 1, 1)
    tint = by_channel + rng.gauss(0, 0.15)
    contrast = math.pow(CONTRAST, rng.uniform(-1, 1))
    return (moved - mean) * contrast + (mean + deviation * tint)
