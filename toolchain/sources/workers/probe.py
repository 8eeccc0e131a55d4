"""Known inputs with the source framework's answers, against which an import is checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError

FLOAT_TOLERANCE = 2e-3
HALF_TOLERANCE = 2e-2
# Runtimes round integers differently, and deep models amplify that.
QUANTIZED_TOLERANCE = 0.25
QUANTIZED_STEPS = 16
# A sigmoid is no more exact near 0 than near 1, so an output of 1e-6 is mostly rounding.
ROUNDING = 2.0**-22


@dataclass(frozen=True)
class Probe:
    """One run of a source. If the source keeps state, it is the last step of a stream."""

    FILE: ClassVar[str] = "probe.npz"

    inputs: Tensors
    outputs: Tensors
    earlier: tuple["Probe", ...] = ()  # the stream's steps before this one

    @classmethod
    def of_stream(cls, steps: Sequence[Self]) -> Self:
        return replace(steps[-1], earlier=tuple(steps[:-1]))

    @property
    def stream(self) -> list["Probe"]:
        """Every step, in order."""
        return [*self.earlier, replace(self, earlier=())]

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {}
        for number, step in enumerate(self.stream):
            arrays |= {f"{number} in {name}": value for name, value in step.inputs.items()}
            arrays |= {f"{number} out {name}": value for name, value in step.outputs.items()}
        np.savez(folder / self.FILE, **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        steps: dict[str, Self] = {}
        with np.load(path) as arrays:
            for key, value in arrays.items():
                number, side, name = key.split(" ", 2)
                step = steps.setdefault(number, cls(inputs={}, outputs={}))
                tensors = step.inputs if side == "in" else step.outputs
                tensors[name] = value
        return cls.of_stream(list(steps.values()))

    def check(self, outputs: Mapping[str, Array], tolerance: float, steps: Mapping[str, float]) -> float:
        """Refuses outputs that differ from those of the same names, and returns the largest relative error.

        `steps` has the scales of the outputs that the source gives as integers.
        """
        errors = {}
        for name, found in outputs.items():
            expected = self.outputs[name]
            errors[name] = _relative_error(expected, found, step=steps.get(name, 0))
            # A saturated softmax gives 0 and 1 for quite different logits, so those are compared too.
            if tolerance == FLOAT_TOLERANCE and _is_distribution(expected) and _is_distribution(found):
                errors[name] = max(errors[name], _relative_error(_logits(expected), _logits(found), step=0))
        worst = max(errors, key=lambda name: errors[name])
        if errors[worst] > tolerance:
            raise BuildError(
                f"The imported model does not compute what its source does: output {worst!r} is off by "
                f"{errors[worst]:.2g} of its size, and {tolerance:g} is allowed.",
                "Export the model to ONNX, opset 13 to 19, from its own framework, in inference mode.",
            )
        return errors[worst]


def probe_inputs(specs: Iterable[tuple[str, list[int], DTypeLike]], seed: int = 0) -> Tensors:
    """Returns seeded values for each name, shape and type."""
    random = np.random.default_rng(seed)
    inputs = {}
    for name, shape, dtype in specs:
        kind = np.dtype(dtype)
        values: Array
        if kind.kind == "f":
            values = random.random(shape)
        elif kind.name in ("int8", "uint8"):  # Bytes are pixels.
            limits = np.iinfo(kind.name)
            values = random.integers(limits.min, limits.max, shape, endpoint=True)
        else:  # Wider integers are indices or masks, for which 0 and 1 are safe.
            values = random.integers(0, 1, shape, endpoint=True)
        inputs[name] = values.astype(kind)
    return inputs


def _is_distribution(values: Array) -> bool:
    return values.size > 1 and bool(values.min() >= 0) and abs(float(values.sum()) - 1) < 1e-3


def _logits(distribution: Array) -> Array:
    return np.asarray(np.log(distribution.clip(min=1e-30)))


def _relative_error(expected: Array, found: Array, *, step: float) -> float:
    """Returns the norm of the difference over that of `expected`, which counts as no smaller than its rounding."""
    if expected.shape != found.shape:
        return float("inf")
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    got = found[finite].astype(np.float64)
    size = max(float(np.linalg.norm(wanted)), step * QUANTIZED_STEPS / QUANTIZED_TOLERANCE)
    may_be_probabilities = wanted.size and wanted.min() >= -ROUNDING
    if may_be_probabilities:
        size = max(size, ROUNDING * wanted.size**0.5 / FLOAT_TOLERANCE)
    error = np.linalg.norm(got - wanted) / (size or 1.0)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
