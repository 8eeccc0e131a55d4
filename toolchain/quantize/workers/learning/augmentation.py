"""Makes endless new pictures from a few dozen. They need no meaning, since the float model says what is right."""

import math
import random
from collections.abc import Iterator, Sequence, Set

import torch
from torch import Tensor
from torch.nn import functional

from toolchain.quantize.workers.learning.program import Values

ZOOM, SHIFT, CONTRAST = 1.4, 0.2, 1.3  # at most


def varied(samples: Sequence[Values], pictures: Set[str], seed: int) -> Iterator[Values]:
    """Inputs that are not pictures come as they are."""
    dice = random.Random(seed)
    spans = {name: _span(samples, name) for name in pictures}
    while True:
        for sample in dice.sample(samples, len(samples)):
            other = dice.choice(samples)
            draw = dice.random()
            # The same draw for every picture of a sample, so that a pair stays a pair.
            yield sample | {
                name: _mixed(sample[name], other[name], random.Random(draw)).clamp(*spans[name]) for name in pictures
            }


def _span(samples: Sequence[Values], name: str) -> tuple[float, float]:
    return min(float(each[name].min()) for each in samples), max(float(each[name].max()) for each in samples)


def _mixed(picture: Tensor, other: Tensor, dice: random.Random) -> Tensor:
    result = _changed(picture, dice)
    if dice.random() < 0.5:
        rows, columns = (_stretch_of(size, dice) for size in picture.shape[2:])
        result[..., rows, columns] = _changed(other, dice)[..., rows, columns]
    return result


def _stretch_of(size: int, dice: random.Random) -> slice:
    length = round(size * dice.uniform(0.3, 0.8))
    first = dice.randint(0, size - length)
    return slice(first, first + length)


def _changed(picture: Tensor, dice: random.Random) -> Tensor:
    # Half are only shifted by whole pixels. Interpolation blurs, and ranges learned on blur are too narrow.
    zoom = ZOOM ** dice.uniform(-1, 1) if dice.random() < 0.5 else 1.0
    across, down = (dice.uniform(-2 * SHIFT, 2 * SHIFT) for _ in range(2))
    matrix = torch.tensor([[[zoom * dice.choice((-1, 1)), 0, across], [0, zoom, down]]]).expand(len(picture), 2, 3)
    grid = functional.affine_grid(matrix, list(picture.shape), align_corners=False)
    moved = functional.grid_sample(picture, grid, "nearest" if zoom == 1 else "bilinear", "reflection", False)

    mean = float(moved.mean())
    deviation = float(moved.std().nan_to_num())
    tint = torch.tensor([dice.gauss(0, 0.1) for _ in range(moved.shape[1])]).reshape(-1, 1, 1) + dice.gauss(0, 0.15)
    return (moved - mean) * math.pow(CONTRAST, dice.uniform(-1, 1)) + (mean + deviation * tint)
