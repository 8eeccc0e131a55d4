"""Rounds activations, and chooses the range to round them in."""

import math

import torch
from torch import Tensor

from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.learning.distributions import Channels

NARROWING = 0.84  # from one range that is tried to the next
MOST_TRIES = 12
CLIPPING_WEIGHT = 3  # against rounding: the rare large values are often the very objects that a model looks for
LEAST_GAIN = 0.03  # for which a range is narrowed: unseen images have larger values than these


def rounded(values: Tensor, span: Range) -> Tensor:
    """Rounds to the 256 values from one end of a grid to the other."""
    low, high = span
    step = (high - low) / 255
    return values.clamp(low, high).mul_(1 / step).round_().mul_(step)


def narrowed(span: Range, values: Tensor, channels: Channels, *, keep_low: bool, symmetric: bool) -> Grid:
    """Finds the part of a range in which rounding and clipping harm the outputs least.

    `values` has the axes sample, pixel and channel. The errors are measured, since those of a channel that hardly
    varies are no noise: they depend on where the grid's steps happen to fall.
    """
    low, high = span
    values = values.clamp(low, high)
    to_noise = torch.from_numpy(channels.to_noise)
    to_shift = torch.from_numpy(channels.to_shift)
    best = Grid.spanning(low, high, symmetric=symmetric)
    least = math.inf
    for number in range(MOST_TRIES):
        factor = NARROWING**number
        ends = _ending_at(low, high * factor) if keep_low else (low * factor, high * factor)
        tried = Grid.spanning(*ends, symmetric=symmetric)
        clipping = values.clamp(*tried.range).sub_(values)
        errors = rounded(values, tried.range).sub_(values).add_(clipping, alpha=CLIPPING_WEIGHT - 1)
        shifts = errors.mean(1).var(0, correction=0)  # what all samples share, the next bias cancels
        harm = float(errors.square_().mean((0, 1)) @ to_noise + shifts @ to_shift)
        if harm < (1 - LEAST_GAIN) * least:
            best = tried
            least = harm
        elif harm > 1.5 * least:
            break
    return best


def _ending_at(low: float, high: float) -> Range:
    """Raises the high end until zero is a whole number of steps from the low one, so that both are exact."""
    steps = math.floor(255 * -low / (high - low) + 1e-3) if low < 0 else 0
    return (low, low * (steps - 255) / steps) if steps else (low, high)
