"""The user's `metric`, held to its promise of a number from 0 to 1."""

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.data.usercode import load_function
from toolchain.errors import BuildError
from toolchain.records.codec import Files


class OwnMetric:
    """The user's function, which scores one sample."""

    def __init__(self, reference: str, code: Files) -> None:
        self.name = reference.partition(":")[2]
        self._reference = reference
        self._function = load_function(reference, code)

    def __call__(self, outputs: Tensors, floats: Tensors, label: object, sample: str) -> float:
        value = self._function(outputs, floats, label)
        is_number = isinstance(value, int | float | np.number | np.bool_)
        if not is_number or not 0 <= float(value) <= 1:
            raise BuildError(f"{self._reference} gave {value!r:.60} for {sample}.", "Return a number from 0 to 1.")
        return float(value)
