"""A smooth gauge of rounding noise, which a few samples measure well where a task's loss still jumps."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors

WORST = 2.0  # for a channel that is wrong by more than it varies
FEWEST_VALUES = 16  # of a channel in one sample. With fewer, the tensor counts as one channel


class Distortion:
    """The outputs' error against their variation, as a root of the mean square over their channels."""

    def __init__(self, floats: Sequence[Tensors]) -> None:
        self._floats = floats
        self._variances: dict[str, Array] = {}  # by output, of each of its channels
        for name, first in floats[0].items():
            keeps_its_shape = all(each[name].shape == first.shape for each in floats)
            if keeps_its_shape and first.dtype.kind == "f" and first.size:
                variances = self._variance(name)
                if variances.any():
                    self._variances[name] = variances

    def __call__(self, outputs: Sequence[Tensors]) -> float:
        """Measures a candidate's outputs, which may be those of only the first samples."""
        squares = [self._squared(name, outputs) for name in self._variances]
        return float(np.sqrt(np.mean(squares))) if squares else 0.0

    def _variance(self, name: str) -> Array:
        return np.asarray(np.concatenate([_by_channel(each[name]) for each in self._floats], 1).var(1))

    def _squared(self, name: str, outputs: Sequence[Tensors]) -> float:
        pairs = [(ours[name], theirs[name]) for ours, theirs in zip(outputs, self._floats, strict=False)]
        if any(ours.shape != theirs.shape for ours, theirs in pairs):
            return WORST**2
        errors = np.mean([np.square(_by_channel(ours - theirs)).mean(1) for ours, theirs in pairs], 0)
        variances = self._variances[name]
        # A channel that hardly varies, such as the score of a class that no sample shows, must not drown the rest.
        relative = errors / np.maximum(variances, np.median(variances[variances > 0]))
        return float(np.nan_to_num(relative, nan=WORST**2).clip(max=WORST**2).mean())


def _by_channel(values: Array) -> Array:
    """Gives a row for each channel. The shortest axis counts as the channels', as in a detector's boxes and scores."""
    axes = [axis for axis, size in enumerate(values.shape) if 1 < size <= values.size // FEWEST_VALUES]
    if not axes:
        return values.reshape(1, -1)
    is_feature_map = values.ndim == 4 and 1 in axes
    axis = 1 if is_feature_map else min(axes, key=lambda each: values.shape[each])
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
