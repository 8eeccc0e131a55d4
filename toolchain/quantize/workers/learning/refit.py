"""Evens out channels through a SiLU or a hard-swish, without adding a layer.

These activations do not commute with a scale. But a large channel sees them almost as a ReLU, and a small one almost as
a straight line. So each channel can be moved to where the activation, scaled back, gives nearly what it gave before.
That changes the function a little, which is weighed against the rounding noise that it saves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from toolchain.board.arrays import Array
from toolchain.quantize.workers.grids import rounding_noise
from toolchain.quantize.workers.learning.distributions import Distribution
from toolchain.quantize.workers.learning.scaling import Scaling
from toolchain.quantize.workers.swishes import SILU_FLOOR

CEILINGS = (50.0, 32.0, 20.0, 13.0, 8.0, 5.0, 3.0)  # of the activation's range
OCTAVES = np.arange(-3, 8, dtype=np.float32)  # by which a channel is enlarged
ROOTS = (0.0, -0.7, 0.7)  # the values that are moved to zero
HEIGHTS = np.array([0.15, 0.25, 0.4, 0.6, 0.8], np.float32)  # of a mean, under the ceiling
REFINEMENTS = 4
NEIGHBOURS = np.array(list(product((0, -1, 1), repeat=2)), np.float32)
DISTORTION_WEIGHT = 0.5  # against noise, since the later layers can be fitted to undo some of it
SMALLEST_DIVISOR = 2.0**-10


@dataclass(frozen=True)
class Activation:
    """A swish, and where it flattens out."""

    function: Callable[[Array], Array]
    floor: float  # below this input it gives next to nothing
    lowest: float  # of its results


SILU = Activation(lambda x: x / (1 + np.exp(-np.maximum(x, -30))), floor=SILU_FLOOR, lowest=-0.28)
HARD_SWISH = Activation(lambda x: x * (x / 6 + 0.5).clip(0, 1), floor=-3.0, lowest=-0.375)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that a refit must know of one activation."""

    activation: Activation
    inputs: Distribution
    sensitivity: Array  # of the model's outputs to an error in each channel of the activation's result
    rounding_sensitivity: Array  # the same, added up over the result and the rounded tensors that are made from it
    rounds_input: bool
    offset_cost: float  # from 0 if the readers' biases cancel an offset exactly, to 1 if they cannot


@dataclass(frozen=True, kw_only=True)
class Refit:
    """The scalings around one activation, and the error that they leave."""

    before: Scaling  # of the activation's input
    after: Scaling  # of its result
    ceiling: float  # of both ranges
    error: float  # expected in the model's outputs, relative and squared


def refitted(problem: Problem) -> Refit:
    """Finds the ceiling, and each channel's place under it, with the least error."""
    highest = max(float(problem.inputs.values.max()), CEILINGS[-1])
    best = _Search(problem, min(highest, CEILINGS[0])).refit()
    for ceiling in (each for each in CEILINGS if each < 0.8 * best.ceiling):
        found = _Search(problem, ceiling).refit()
        if found.error > 1.1 * best.error:
            break
        best = min(best, found, key=lambda each: each.error)
    return best


class _Search:
    """A search under one ceiling, which moves each channel's input to `factor * (x - root)`.

    Arrays have a row for each try, and a column for each channel.
    """

    def __init__(self, problem: Problem, ceiling: float) -> None:
        self._problem = problem
        self._ceiling = ceiling
        self._inputs = problem.inputs
        wanted = problem.activation.function(problem.inputs.values)
        self._wanted_mean = self._inputs.mean_of(wanted)
        self._wanted = wanted - self._wanted_mean[:, None]

    def refit(self) -> Refit:
        factor, root = self._coarse()
        stride = self._inputs.deviation.clip(max=1)
        for refinement in range(1, REFINEMENTS + 1):
            moves = NEIGHBOURS * np.float32(0.55**refinement)
            factor, root = self._best(factor * 2 ** moves[:, :1], root + stride * moves[:, 1:])
        error, after = self._fit(factor, root)
        before = Scaling(divisor=1 / factor, offset=root)
        return Refit(before=before, after=after, ceiling=self._ceiling, error=float(error.sum()))

    def _coarse(self) -> tuple[Array, Array]:
        values = self._inputs.values
        factors = np.repeat(2 ** OCTAVES[:, None], len(values), axis=1)
        found = [self._best(factors, np.full_like(factors, root)) for root in ROOTS]
        # A small channel can move wholly to the straight part: as it is, or mirrored if it is mostly negative.
        found.append(self._best(factors, np.broadcast_to(values.min(1), factors.shape)))
        if self._problem.offset_cost:
            found.append(self._best(*self._proportional()))
            found.append(self._best(-factors, np.broadcast_to(values.max(1), factors.shape)))
        return self._best(*np.stack(found, axis=1))

    def _proportional(self) -> tuple[Array, Array]:
        """Moves each channel to the straight part so that it needs no offset, by the line that fits it best."""
        inputs = self._inputs
        mean = inputs.mean_of(inputs.values)
        slope = inputs.mean_of((inputs.values - mean[:, None]) * self._wanted) / (inputs.deviation**2 + 1e-12)
        distance = _away_from_zero(self._wanted_mean / _away_from_zero(slope))
        factors = self._ceiling * HEIGHTS[:, None] / distance
        return factors, np.broadcast_to(mean - distance, factors.shape)

    def _best(self, factors: Array, roots: Array) -> tuple[Array, Array]:
        errors, _ = self._fit(factors, roots)
        change = np.abs(factors - 1) / np.sqrt(np.abs(factors)) + np.abs(roots)
        # Of nearly equal tries the smaller change wins, so a channel that nothing depends on stays where it is.
        rows = np.argmin((errors + 1e-20) * (1 + 0.01 * change.clip(max=10)), axis=0)
        columns = np.arange(len(rows))
        return factors[rows, columns], roots[rows, columns]

    def _fit(self, factor: Array, root: Array) -> tuple[Array, Scaling]:
        """Scales the result back by least squares, and gives the error that is left."""
        problem = self._problem
        mean_of = self._inputs.mean_of
        moved = (self._inputs.values - root[..., None]) * factor[..., None]
        result = problem.activation.function(moved)
        clipped = mean_of(np.maximum(result - self._ceiling, 0) ** 2)
        mean = mean_of(result)
        result -= mean[..., None]

        covariance = mean_of(result * self._wanted) + problem.offset_cost * mean * self._wanted_mean
        variance = mean_of(result**2) + problem.offset_cost * mean**2
        divisor = _away_from_zero((covariance + 1e-12) / (variance + 1e-12))
        gap = self._wanted_mean - divisor * mean
        distortion = mean_of((result * divisor[..., None] - self._wanted) ** 2) + problem.offset_cost * gap**2

        noise = problem.rounding_sensitivity * rounding_noise(self._ceiling)
        if problem.rounds_input:
            passed = mean_of((0.4 * moved + 0.4).clip(0, 1))  # about the square of either activation's slope
            noise = noise + problem.sensitivity * passed * rounding_noise(self._ceiling - problem.activation.floor)
        error = DISTORTION_WEIGHT * problem.sensitivity * (distortion + divisor**2 * clipped) + divisor**2 * noise
        return error, Scaling(divisor=divisor, offset=gap * (1 - problem.offset_cost))


def _away_from_zero(values: Array) -> Array:
    return np.asarray(np.copysign(np.maximum(np.abs(values), SMALLEST_DIVISOR), values))
