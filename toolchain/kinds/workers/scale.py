"""What a metric's figures mean to the gate: which differences are small, and which are large."""

import math
from dataclasses import dataclass

LABELLED_DROP = 0.02
UNLABELLED_DROP = 0.1  # changed answers are not all losses: one in twenty changes at no cost in accuracy


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The scale of a metric. The defaults are for a score from 0 to 1."""

    unit: str | None = None
    best: float = 1.0
    usual_drop: float | None = None  # the default of `max_drop`. None leaves it to whether there are labels
    leeway: float = 0.1  # how far past `max_drop` the interval may reach before the gate is undecided
    last_bits: float = 0.001  # by which a score may move when outputs differ only in their last bits
    clear_gain: float = 0.02  # a wrong feeding may not lose more than a variant may by default
    whole_loss: float | None = None  # on a sample where a variant fails wholly. None for all of its score

    def at_stake(self, score: float) -> float:
        """Gives what a variant with this score loses on a sample where it fails wholly."""
        if self.whole_loss is not None:
            return self.whole_loss
        return min(max(score, 0.0), 1.0)


SHARE = Scale()
DECIBELS = Scale(
    unit="dB",
    best=math.inf,
    usual_drop=0.3,
    leeway=0.5,
    last_bits=0.01,
    clear_gain=0.3,
    whole_loss=3.0,  # twice the squared error, which is about all that super-resolution gains over resizing
)
