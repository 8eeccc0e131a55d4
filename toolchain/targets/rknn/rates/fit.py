"""Fits the formula's rates to layers that a board has timed."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from toolchain.records.frozen import Frozen
from toolchain.targets.rknn.rates.formula import demands_of, price
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.speed import Rates

FIXED = "layer_us"
ROUNDS = 50
GUESS_US = 50  # a guess counts as much as one layer that takes so long
LEAST_FIXED_US = 1.0
DIGITS = 3


class TimedLayer(Frozen):
    layer: Layer
    microseconds: float


class Vote(NamedTuple):
    """What one layer says a rate is."""

    value: float
    weight: float


TimedTable = Sequence[TimedLayer]


def fit_rates(tables: Sequence[TimedTable], guess: Rates) -> Rates:
    """Fits the rates to the typical layer, and then scales them all so that the total comes out right.

    The rates say which layers each of them bounds, so the fit is repeated until they settle. One that bounds no layer
    keeps its guess, scaled by how much slower than guessed the board is as a whole.
    """
    rows = [row for table in tables for row in table]
    demands = [demands_of(row.layer) for row in rows]
    start = _scaled_to(rows, guess)
    rates = start
    for _ in range(ROUNDS):
        rates = _refined(rates, start, rows, demands)
    fitted = _scaled_to(rows, Rates(**rates))
    return Rates(**{name: float(f"{rate:.{DIGITS}g}") for name, rate in fitted.items()})


def error_of(table: TimedTable, rates: Rates) -> float:
    """Gives the estimate's error as a share of the measured total. It is negative if the estimate is too short."""
    estimated = 1000 * sum(price(row.layer, rates).cost for row in table)
    return estimated / sum(row.microseconds for row in table) - 1


def errors_when_left_out(tables: Sequence[TimedTable], guess: Rates, always: Sequence[TimedTable] = ()) -> list[float]:
    """Gives each table's error by rates that were fitted to all the others, and to those in `always`."""
    errors = []
    for position, table in enumerate(tables):
        others = [*tables[:position], *tables[position + 1 :], *always]
        errors.append(error_of(table, fit_rates(others, guess)))
    return errors


def _scaled_to(rows: TimedTable, rates: Rates) -> dict[str, float]:
    slowness = 1 / (1 + error_of(rows, rates))
    return {name: slowness * rate for name, rate in rates.to_json().items()}


def _refined(
    rates: dict[str, float], guess: dict[str, float], rows: TimedTable, demands: Sequence[dict[str, float]]
) -> dict[str, float]:
    """Fits the rates once more.

    It takes medians, so that the few layers that the formula does not suit move no rate.
    """
    votes = {name: [Vote(value=rate, weight=GUESS_US / rate)] for name, rate in guess.items()}
    remainders = []
    for row, demand in zip(rows, demands, strict=True):
        times = {name: amount * rates[name] for name, amount in demand.items()}
        slowest = max(times, key=times.__getitem__)
        remainders.append(row.microseconds - times[slowest])
        if demand[slowest] and row.microseconds > rates[FIXED]:
            rate = (row.microseconds - rates[FIXED]) / demand[slowest]
            votes[slowest].append(Vote(value=rate, weight=demand[slowest]))
    refined = {name: _weighted_median(own) for name, own in votes.items()}
    refined[FIXED] = max(LEAST_FIXED_US, median(remainders))
    return refined


def _weighted_median(votes: list[Vote]) -> float:
    ordered = sorted(votes)
    so_far = list(accumulate(vote.weight for vote in ordered))
    return ordered[bisect_left(so_far, so_far[-1] / 2)].value
