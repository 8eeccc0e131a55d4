"""Known inputs with the source framework's answers, against which an import is checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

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
    inputs: Tensors
    outputs: Tensors

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {f"in {name}": value for name, value in self.inputs.items()}
        arrays |= {f"out {name}": value for name, value in self.outputs.items()}
        np.savez(path, **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            sides = [
                {key.partition(" ")[2]: arrays[key] for key in arrays if key.startswith(side)}
                for side in ("in ", "out ")
            ]
        return cls(*sides)

    def check(self, outputs: Mapping[str, Array], tolerance: float, steps: Mapping[str, float]) -> float:
        """The largest relative error of any output, matched by name. `steps` has the scales of integer outputs."""
        errors = {name: _error(self.outputs[name], value, steps.get(name, 0)) for name, value in outputs.items()}
        if tolerance == FLOAT_TOLERANCE:  # a saturated softmax gives 0 and 1 for quite different logits
            for name, value in outputs.items():
                if _is_distribution(self.outputs[name]) and _is_distribution(value):
                    logs = [np.log(each.clip(min=1e-30)) for each in (self.outputs[name], value)]
                    errors[name] = max(errors[name], _error(logs[0], logs[1], 0))
        worst = max(errors, key=lambda name: errors[name])
        if errors[worst] > tolerance:
            raise BuildError(
                f"The imported model does not compute what its source does: output {worst!r} is off by "
                f"{errors[worst]:.2g} of its size, and {tolerance:g} is allowed.",
                "Export the model to ONNX, opset 13 to 19, from its own framework, in inference mode.",
            )
        return errors[worst]


def probe_inputs(specs: Iterable[tuple[str, list[int], Any]]) -> Tensors:
    """Seeded values for each name, shape and type."""
    random = np.random.default_rng(0)
    inputs = {}
    for name, shape, dtype in specs:
        kind = np.dtype(dtype)
        if kind.kind == "f":
            inputs[name] = random.random(shape).astype(kind)
        else:  # bytes are pixels; wider integers are indices or masks, for which 0 and 1 are safe
            low, high = (np.iinfo(kind).min, np.iinfo(kind).max) if kind.name.endswith("int8") else (0, 1)
            inputs[name] = random.integers(low, high, shape, endpoint=True).astype(kind)
    return inputs


def _is_distribution(values: Array) -> bool:
    return values.size > 1 and bool(values.min() >= 0) and abs(float(values.sum()) - 1) < 1e-3


def _error(expected: Array, found: Array, step: float) -> float:
    if expected.shape != found.shape:
        return float("inf")
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    got = found[finite].astype(np.float64)
    size = max(float(np.linalg.norm(wanted)), step * QUANTIZED_STEPS / QUANTIZED_TOLERANCE)
    if wanted.size and wanted.min() >= -ROUNDING:
        size = max(size, ROUNDING * wanted.size**0.5 / FLOAT_TOLERANCE)
    error = np.linalg.norm(got - wanted) / (size or 1.0)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
