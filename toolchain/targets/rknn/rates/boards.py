"""Rates that `doit bench` has fitted to a user's board, and the file that holds them."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from toolchain.engine.files import display_path
from toolchain.errors import BuildError
from toolchain.records.bench import Timed
from toolchain.records.codec import Record, RecordError, null
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.fit import TimedLayer, TimedTable, errors_when_left_out, fit_rates
from toolchain.targets.rknn.rates.hardware import with_cycles
from toolchain.targets.rknn.rates.layer import BOOKKEEPING, Layer, shapes_in
from toolchain.targets.rknn.speed import RK3588_RATES, Rates, Speed

FEWEST_LAYERS = 10  # fewer say too little about nine rates
CURE = "Name a file that `doit bench` wrote to artifacts/rates/, or remove `rates` from [targets.rknn]."


class ProfiledLayer(Record, kw_only=True):
    """One of the `layers` of a timing's `profile`."""

    name: str
    op: str
    on: str
    ms: float
    dtype: str
    inputs: str
    outputs: str
    read_kb: int | None


class BoardRates(Record, kw_only=True):
    """The content of a file of rates."""

    schema: Literal[1] = 1
    chip: str
    files: int  # that were timed
    layers: int
    error: float | None = null()  # the largest of a file's total, by rates fitted without it. None with one file
    rates: Rates

    @property
    def speed(self) -> Speed:
        basis = (
            f"Estimated from the compiler's layer table, by rates fitted to {self.layers} layers that "
            f"`doit bench` timed on the project's own {self.chip.upper()} board."
        )
        if self.error is None:
            basis += " They are all of one file, so its error on other models is unknown."
        else:
            basis += f" It was within {self.error:.0%} of each of the {self.files} files, when that was left out."
        return Speed(
            name=self.chip,
            rates=self.rates,
            block_bytes=CHIPS[self.chip].speed.block_bytes,
            factor=1.0,
            basis=basis,
            error=self.error,
        )


def fit_to_board(timings: Sequence[Timed]) -> BoardRates | None:
    """Fits rates to the timings of one chip on one device, if they hold enough layers' times."""
    by_content = {tuple(sorted((each.files or {}).values())): each for each in timings}
    chip = str((timings[0].built_for or {})["chip"])
    read = (_table_of(each, CHIPS[chip].speed.block_bytes) for each in by_content.values())
    tables = [table for table in read if table]
    layers = sum(map(len, tables))
    if layers < FEWEST_LAYERS:
        return None
    error = None
    if len(tables) > 1:
        error = round(max(map(abs, errors_when_left_out(tables, RK3588_RATES))), 3)
    return BoardRates(
        chip=chip,
        files=len(tables),
        layers=layers,
        error=error,
        rates=fit_rates(tables, RK3588_RATES),
    )


def speed_of(chip: str, files: Sequence[Path]) -> Speed:
    """Gives the speed by the file that was fitted to this chip. Without one, it is the chip's usual speed."""
    fitted = {path: read_rates(path) for path in files}
    own = [path for path, rates in fitted.items() if rates.chip == chip]
    if len(own) > 1:
        names = " and ".join(map(display_path, own))
        raise BuildError(
            f"models.toml: the `rates` of rknn, {names}, are for the same chip.", "Name one for each chip."
        )
    return fitted[own[0]].speed if own else CHIPS[chip].speed


def read_rates(path: Path) -> BoardRates:
    """Reads a file of rates, and refuses one that is damaged."""
    try:
        fitted = BoardRates.from_json(json.loads(path.read_bytes()))
        _check(fitted)
    except OSError as error:
        raise BuildError(
            f"{display_path(path)}, the `rates` of rknn, cannot be read: {error.strerror}.", CURE
        ) from None
    except ValueError as error:
        raise BuildError(f"{display_path(path)} holds no rates for rknn: {error}.", CURE) from None
    return fitted


def _check(fitted: BoardRates) -> None:
    if fitted.chip not in CHIPS:
        raise RecordError(f"the chip {fitted.chip!r} is unknown")
    if fitted.error is not None and not 0 <= fitted.error < math.inf:
        raise RecordError(f"`error` is {fitted.error}, and must be a share")
    for name, rate in fitted.rates.to_json().items():
        if not 0 < rate < math.inf:
            raise RecordError(f"`{name}` is {rate}, and must be a number above 0")


def _table_of(timing: Timed, block_bytes: int) -> TimedTable:
    """Reads a timing's layers. It gives none if the runtime's table lacks what the formula needs."""
    listed = (timing.profile or {}).get("layers")
    profiled = [ProfiledLayer.from_json(each) for each in listed] if isinstance(listed, list) else []
    layers = [each for each in profiled if each.op not in BOOKKEEPING]
    if not any(each.ms for each in layers) or any(each.read_kb is None for each in layers):
        return []
    rows = [TimedLayer(with_cycles(_layer(each), block_bytes), microseconds=1000 * each.ms) for each in layers]
    return _without_profiling(rows, whole_us=1000 * timing.median_ms)


def _layer(profiled: ProfiledLayer) -> Layer:
    outputs = shapes_in(profiled.outputs)
    return Layer(
        op=profiled.op,
        dtype=profiled.dtype,
        device=profiled.on,
        name=profiled.name,
        inputs=shapes_in(profiled.inputs),
        result=outputs[0] if outputs else (),
        read_kb=profiled.read_kb or 0,
    )


def _without_profiling(rows: TimedTable, whole_us: float) -> TimedTable:
    """Takes the cost of profiling out of the layers' times.

    Where the layers add up to more than a plain run took, each gives up an equal part.
    """
    excess = max(0.0, sum(row.microseconds for row in rows) - whole_us) / len(rows)
    return [replace(row, microseconds=max(0.0, row.microseconds - excess)) for row in rows]
