"""Gives each channel of a group of tensors the divisor at which rounding harms the outputs least."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from toolchain.board.arrays import Array
from toolchain.quantize.workers.learning.distributions import Channels

LEAST_LOGARITHM = -6.0  # of a divisor
SLACK = 0.25  # more noise than the least, which buys the channels that matter little some room for unseen images
FITTING_STEPS = 40
SHARPNESS = 8


def best_divisors(members: Sequence[Channels]) -> Array:
    """Minimises the noise of all members together. The problem is convex in the divisors' logarithms."""
    depth = _stacked([-each.low for each in members]).clamp(min=1e-20).log()
    height = _stacked([each.high for each in members]).clamp(min=1e-20).log()
    sensitivity = _stacked([each.sensitivity for each in members]).double()

    def noises(logarithms: Tensor) -> Tensor:
        """Gives each channel's noise, for the divisors with these logarithms."""
        widths = _soft_maximum(depth - logarithms).exp() + _soft_maximum(height - logarithms).exp()
        return widths.double().square() @ sensitivity * (2 * logarithms).exp()

    reach = torch.maximum(depth, height)
    logarithms = (reach - reach.amax(1, keepdim=True)).amax(0).clamp(min=LEAST_LOGARITHM).requires_grad_()
    optimiser = torch.optim.Adam([logarithms], betas=(0.7, 0.9))
    for rate in torch.linspace(0.3, 0.01, FITTING_STEPS).tolist():
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (noises(logarithms).sum() + 1e-30).log().backward()
        optimiser.step()
        logarithms.data.sub_(logarithms.data.max()).clamp_(min=LEAST_LOGARITHM)

    found = noises(logarithms).detach() + 1e-30
    room = (SLACK * found.mean() / found).sqrt().clamp(min=1).float()
    return np.asarray((logarithms.detach().exp() * room).clamp(max=1))


def _stacked(rows: Sequence[Array]) -> Tensor:
    return torch.from_numpy(np.stack(rows))


def _soft_maximum(rows: Tensor) -> Tensor:
    """Gives about the largest of each row, so that all channels near a range's end feel its gradient."""
    return (rows * SHARPNESS).logsumexp(1).div(SHARPNESS)
