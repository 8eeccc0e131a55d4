"""How much the search tries. All is counted in work, never in seconds, so that every machine does the same."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The limits of one setting of `effort`."""

    strictness: float  # divides the loss that counts as good
    choosing_samples: int  # on which moves are tried
    kl_tensors: int  # for which the KL calibrator is tried: it takes half a second for each
    measuring: float  # multiplies the number of roundings whose noise is measured
    trials: int  # of moves that cost time, before learning and again after it
    learns: bool


EFFORTS = {
    "fast": Effort(strictness=1, choosing_samples=12, kl_tensors=0, measuring=0.5, trials=6, learns=False),
    "normal": Effort(strictness=1, choosing_samples=12, kl_tensors=2, measuring=1, trials=14, learns=True),
    "high": Effort(strictness=2, choosing_samples=32, kl_tensors=16, measuring=3, trials=48, learns=True),
}
