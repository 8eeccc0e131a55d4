"""Rounding that lets gradients through, to the values and to the ends of their range."""

from typing import Any

import torch
from torch import Tensor

from toolchain.quantize.workers.grids import Range


class Ranges:
    """All in one tensor, since small operations cost more in Python than in arithmetic."""

    def __init__(self, ranges: dict[str, Range], pinned: frozenset[str], symmetric: bool) -> None:
        self._names, self._symmetric = list(ranges), symmetric
        self._first = torch.tensor([(min(low, 0.0), max(high, 0.0)) for low, high in ranges.values()]).double()
        self._free = torch.tensor([[name not in pinned] for name in ranges])
        self.growth = torch.zeros(len(ranges), 2, requires_grad=True)  # the logarithm, for each end

    def current(self) -> dict[str, Range]:
        return {name: (low, high) for name, (low, high) in zip(self._names, self._ends().tolist(), strict=True)}

    def grids(self) -> dict[str, Tensor]:
        """The lowest and the highest real value of each, as `Grid.spanning` will place them."""
        low, high = self._ends().unbind(1)
        step = torch.maximum(-low, high) / 127 if self._symmetric else (high - low) / 255
        step = torch.where(step > 0, step, 1.0)
        zero = torch.full_like(step, 128) if self._symmetric else _straight_through(-low / step)
        return dict(zip(self._names, torch.stack([-zero * step, (255 - zero) * step], 1).unbind(), strict=True))

    def _ends(self) -> Tensor:
        return self._first * (self.growth * self._free).exp()


def rounded(values: Tensor, grid: Tensor) -> Tensor:
    return _Round.apply(values, grid)


def rounded_weights(weights: Tensor, axis: int | None, largest: int) -> Tensor:
    """On the grid that has the largest of each channel at that integer."""
    with torch.no_grad():
        step = weight_steps(weights, axis, largest)
        error = (weights / step).round_().mul_(step).sub_(weights)
    return weights + error


def weight_steps(weights: Tensor, axis: int | None, largest: int) -> Tensor:
    others = [each for each in range(weights.ndim) if each != axis]
    return (weights.abs().amax(others, keepdim=True) / largest).clamp(min=1e-20)


def _straight_through(values: Tensor) -> Tensor:
    return values + (values.round() - values).detach()


class _Round(torch.autograd.Function):  # type: ignore[misc]
    """By hand, because this is most of a step's time, and autograd would pass over the tensor three times as often."""

    @staticmethod
    def forward(context: Any, values: Tensor, grid: Tensor) -> Tensor:
        low, high = context.ends = grid.tolist()
        step = (high - low) / 255
        result = values.clamp(low, high).mul_(1 / step).round_().mul_(step)
        context.save_for_backward(values, result)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (values, result), (low, high) = context.saved_tensors, context.ends
        inside = torch.ops.aten.hardtanh_backward(gradient, values, low, high)
        # Stretching the grid about zero moves each result by its error, or by all of itself where it was clipped.
        stretch = _dot(gradient, result) - _dot(inside, values)
        shift = float(gradient.sum() - inside.sum()) if low else 0.0
        by_high = (stretch - low * shift) / (high - low)
        return inside, torch.tensor([shift - by_high, by_high], dtype=torch.float64)


def _dot(first: Tensor, second: Tensor) -> float:
    if first.ndim == 4:  # channels are last in memory, so this copies nothing
        first, second = first.permute(0, 2, 3, 1), second.permute(0, 2, 3, 1)
    return float(torch.dot(first.reshape(-1), second.reshape(-1)))
