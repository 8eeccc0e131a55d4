"""The three uses of the calibration samples."""

from dataclasses import dataclass
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.records.contract import Contract

FEWEST_APART = 3
MOST_APART = 32
MOST_OBSERVED = 48


@dataclass(frozen=True, kw_only=True)
class Samples:
    """The calibration samples, divided into those that are fitted to and those that judge the fit."""

    fitting: Feed  # for statistics and for learning
    apart: Feed  # give each point its loss and its bound, and choose no move
    seed: int

    @property
    def observed(self) -> Feed:
        """The fitting samples on which a tensor is measured again, once a move has changed it."""
        return self.fitting.split(MOST_OBSERVED, self.seed + 2)[1]

    def choosing(self, count: int) -> Feed:
        """Picks some of the fitting samples, on which moves are tried."""
        return self.fitting.split(count, self.seed + 1)[1]


def split_samples(samples: Path, contract: Contract, seed: int) -> Samples | None:
    """Holds a seeded quarter of the samples apart. Gives None if that would be too few to judge by.

    The crops of one picture share its light and its noise, so a loss on some of them would flatter a fit to the others.
    """
    feed = Feed(samples, contract)
    count = min(len(feed) // 4, MOST_APART)
    if count < FEWEST_APART:
        return None
    fitting, apart = feed.split_by_group(count, seed, fewest=FEWEST_APART)
    return Samples(fitting=fitting, apart=apart, seed=seed)
