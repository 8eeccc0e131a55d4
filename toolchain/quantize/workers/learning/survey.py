"""Measures each channel's extent in the float model, and how much the outputs suffer from an error in it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from toolchain.board.arrays import Array
from toolchain.engine.worker import tracked
from toolchain.quantize.workers.extremes import Extremes
from toolchain.quantize.workers.learning.distributions import Channels
from toolchain.quantize.workers.learning.program import Program, Values, by_channel
from toolchain.quantize.workers.learning.teacher import Teacher

MOST_SAMPLES = 100
PROBED_SAMPLES = 24


def survey(program: Program, teacher: Teacher, samples: Sequence[Values]) -> dict[str, Channels]:
    """Gives the channels of every float tensor. Only the first samples are differentiated."""
    samples = samples[:MOST_SAMPLES]
    rng = torch.Generator().manual_seed(0)
    tallies: dict[str, _Tally] = {}
    for number, sample in enumerate(tracked(samples, "studying channels", len(samples))):
        probed = number < PROBED_SAMPLES
        inputs = {
            name: each.clone().requires_grad_(probed and each.is_floating_point()) for name, each in sample.items()
        }
        values = {name: each for name, each in program(inputs).items() if each.is_floating_point() and each.numel()}
        gradients = _probe(values, teacher, rng) if probed else {}
        for name, value in values.items():
            axis = program.channel_axes.get(name)
            rows = by_channel(value.detach(), axis)
            if name not in tallies:
                tallies[name] = _Tally(rows)
            tallies[name].widen(rows)
            if probed:
                gradient = gradients.get(name)
                tallies[name].add(rows, None if gradient is None else by_channel(gradient, axis))
    return {name: each.channels() for name, each in tallies.items()}


def _probe(values: Values, teacher: Teacher, rng: torch.Generator) -> Values:
    """Differentiates a random sum of the outputs. In the mean, its square is that of them all, for a single pass."""
    live = {name: value for name, value in values.items() if value.requires_grad}
    if not any(name in live for name in teacher.outputs):
        return {}
    total = sum(
        (values[name] * torch.randn(values[name].shape, generator=rng)).sum()
        / (values[name].numel() * teacher.variances[name] * len(teacher.outputs)) ** 0.5
        for name in teacher.outputs
    )
    gradients = torch.autograd.grad(total, list(live.values()), allow_unused=True)
    return dict(zip(live, gradients, strict=True))


class _Tally:
    def __init__(self, rows: Tensor) -> None:
        self._extremes = Extremes()
        self._moments = torch.zeros(2, rows.shape[1], dtype=torch.float64)
        self._sensitivities = torch.zeros(2, rows.shape[1])
        self._samples = 0

    def widen(self, rows: Tensor) -> None:
        self._extremes.add(low=rows.amin(0).numpy(), high=rows.amax(0).numpy(), pixels=len(rows))

    def add(self, rows: Tensor, gradient: Tensor | None) -> None:
        self._samples += 1
        self._moments += torch.stack([rows.mean(0), rows.square().mean(0)])
        if gradient is not None:
            felt = gradient * rows.sign().abs_()  # zero is always exact
            self._sensitivities += torch.stack([felt.square().sum(0), felt.sum(0).square()]).nan_to_num(posinf=0)

    def channels(self) -> Channels:
        mean, square = self._moments / self._samples
        to_noise, to_shift = self._sensitivities / self._samples
        centre = mean.float().numpy()
        headroom = self._extremes.headroom(centre)
        return Channels(
            low=-_extended(-self._extremes.low, -centre, headroom),
            high=_extended(self._extremes.high, centre, headroom),
            mean=centre,
            deviation=(square - mean**2).clamp(min=0).sqrt().float().numpy(),
            to_noise=to_noise.numpy(),
            to_shift=to_shift.numpy(),
        )


def _extended(highs: Array, means: Array, headroom: float) -> Array:
    """Gives each channel its headroom, up to the widest one's extreme, which is the most that any sample has shown."""
    return np.asarray(np.minimum(means + headroom * (highs - means), highs.max()))
