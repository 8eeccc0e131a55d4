from pathlib import Path
from typing import Literal

from toolchain.engine.step import Request
from toolchain.records.codec import Record
from toolchain.records.files import ModelFiles

# What of a graph a target holds in float16: all of it, what int8 leaves in float, or only the operands of products.
Scope = Literal["all", "unquantized", "operands"]


class Float16Layers(Record):
    """The nodes that a compiled file computes in float16: those in `scope`, with `also` and without `but`."""

    scope: Scope
    also: tuple[str, ...] = ()
    but: tuple[str, ...] = ()


class Rescale(Request, worker=".workers.overflow:rescale"):
    model: ModelFiles
    scope: Scope
    calibration: Path | None


class CheckOverflow(Request, worker=".workers.overflow:check_overflow"):
    model: ModelFiles
    layers: Float16Layers
    calibration: Path | None
    validation: Path | None  # None where the outcome chooses what is built
