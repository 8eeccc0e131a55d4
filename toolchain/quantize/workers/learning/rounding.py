"""Rounds activations, and chooses the range to round them in."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from toolchain.board.arrays import Array
from toolchain.quantize.workers.extremes import FEW_PIXELS, peak_weight
from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.learning.distributions import Channels

MOST_ROOM = 2.0  # times the largest value that was seen
NARROWING = 0.84  # from one range that is tried to the next
MOST_TRIES = 16
CLIPPING_WEIGHT = 3  # against rounding, in a small map: its rare large values are often what the model looks for
LEAST_GAIN = 0.03  # for which a range is narrowed
ONE_SIDED = 0.3  # a low end within this share of the high one is an activation's own, and no outlier
MOST_BATCHES = 24  # on which ranges are tried
MOST_VALUES = 10_000  # of one sample on which they are, about


def rounded(values: Tensor, span: Range) -> Tensor:
    """Rounds to the 256 values from one end of a grid to the other."""
    low, high = span
    step = (high - low) / 255
    return values.clamp(low, high).mul_(1 / step).round_().mul_(step)


def fitted_grid(
    batches: Sequence[Tensor], *, live: tuple[Array, Array], channels: Channels, slack: float, symmetric: bool
) -> Grid:
    """Finds the widest range for a feature map that harms the outputs by at most `slack` more than the best one.

    Unseen samples have larger values than these, and to clip one can change its answer. Most tensors' rounding
    hardly matters, so those get room for such values. Beyond `live`, a channel's readers give the same for any value.

    The errors are measured, since those of a channel that hardly varies are no noise: they depend on where the grid's
    steps happen to fall.
    """
    floors, ceilings = (torch.from_numpy(each) for each in live)
    lows = torch.stack([each.amin((0, 2, 3)) for each in batches]).clamp(floors, ceilings)
    highs = torch.stack([each.amax((0, 2, 3)) for each in batches]).clamp(floors, ceilings)
    values = _some_pixels(batches).clamp(floors, ceilings)
    spans = _spans(
        seen=(min(float(lows.min()), 0.0), max(float(highs.max()), 0.0)),
        live=(float(floors.min()), float(ceilings.max())),
    )

    weight = peak_weight(pixels=batches[0][0, 0].numel())
    slack *= weight
    clipping_weight = 1 + (CLIPPING_WEIGHT - 1) * weight

    harms: dict[Grid, float] = {}
    for low, high in dict.fromkeys(spans):
        grid = Grid.spanning(low, high, symmetric=symmetric)
        harms[grid] = _harm(values, grid.range, channels, clipping_weight)
        if harms[grid] <= slack or harms[grid] > 1.5 * min(harms.values()):
            break
    allowed = (1 + LEAST_GAIN) * min(harms.values()) + slack
    return next(grid for grid, harm in harms.items() if harm <= allowed)


def _some_pixels(batches: Sequence[Tensor]) -> Tensor:
    """Gives a part of a feature map, with the axes sample, pixel and channel."""
    maps = [each.flatten(2).transpose(1, 2) for each in batches[:MOST_BATCHES]]
    _, pixels, channels = maps[0].shape
    stride = pixels // max(FEW_PIXELS, MOST_VALUES // channels) | 1  # an odd one does not keep to a few columns
    return torch.cat([each[:, ::stride] for each in maps])


def _spans(*, seen: Range, live: Range) -> Iterator[Range]:
    """Lists the ranges to try, from the widest on."""
    for number in range(MOST_TRIES):
        factor = MOST_ROOM * NARROWING**number
        low = max(seen[0] * factor, live[0])
        high = min(seen[1] * factor, live[1])
        if seen[0] <= live[0]:
            yield _ending_at(seen[0], high)
        elif -seen[0] < ONE_SIDED * seen[1]:
            yield _ending_at(min(low, seen[0]), high)
        else:
            yield low, high


def _harm(values: Tensor, span: Range, channels: Channels, clipping_weight: float) -> float:
    """Estimates the outputs' error from rounding these values to a range."""
    clipping = values.clamp(*span).sub_(values)
    errors = rounded(values, span).sub_(values).add_(clipping, alpha=clipping_weight - 1)
    shifts = errors.mean(1).var(0, correction=0)  # what all samples share, the next bias cancels
    noise = errors.square_().mean((0, 1))
    return float(noise @ torch.from_numpy(channels.to_noise) + shifts @ torch.from_numpy(channels.to_shift))


def _ending_at(low: float, high: float) -> Range:
    """Raises the high end until zero is a whole number of steps from the low one, so that both are exact."""
    steps = math.floor(255 * -low / (high - low) + 1e-3) if low < 0 else 0
    return (low, low * (steps - 255) / steps) if steps else (low, high)
