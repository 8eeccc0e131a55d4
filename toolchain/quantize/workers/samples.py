"""The three uses of the calibration samples: fitting, choosing among moves, and judging the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from toolchain.data.workers.feed import Feed
from toolchain.quantize.workers.recordings import split_recordings
from toolchain.records.contract import Contract, takes_recordings

FEWEST_APART = 3
MOST_APART = 32
MOST_OBSERVED = 48


class Samples(Protocol):
    """The calibration samples, divided into those that are fitted to and those that judge the fit."""

    @property
    def fitting(self) -> Feed:
        """The rows for statistics and for learning."""

    @property
    def apart(self) -> Feed:
        """The rows that give each point its loss and its bound, and choose no move."""

    @property
    def observed(self) -> Feed:
        """The fitting rows on which a tensor is measured again, once a move has changed it."""

    def choosing(self, count: int) -> Feed:
        """Picks the rows on which moves are tried: as much work as `count` pictures are, and none held apart."""

    def evidence_of(self, feed: Feed) -> list[int]:
        """Numbers these rows from 0. Those with one number count as one sample, as the rows of a recording do."""


@dataclass(frozen=True, kw_only=True)
class SingleSamples:
    """The `Samples` of a model whose rows are samples of their own."""

    fitting: Feed
    apart: Feed
    seed: int

    @property
    def observed(self) -> Feed:
        _, chosen = self.fitting.split(MOST_OBSERVED, self.seed + 2)
        return chosen

    def choosing(self, count: int) -> Feed:
        _, chosen = self.fitting.split(count, self.seed + 1)
        return chosen

    def evidence_of(self, feed: Feed) -> list[int]:
        return list(range(len(feed)))


def split_samples(samples: Path, contract: Contract, seed: int, *, model: Path | None = None) -> Samples | None:
    """Holds a seeded quarter of the samples apart. Gives None if that would be too few to judge by.

    The crops of one picture share its light and its noise, so a loss on some of them would flatter a fit to the others.
    Recordings need their ONNX `model`, whose size tells how many of their rows can be afforded.
    """
    feed = Feed(samples, contract)
    count = min(len(feed) // 4, MOST_APART)
    if count < FEWEST_APART:
        return None
    if takes_recordings(contract.inputs):
        assert model is not None
        return split_recordings(samples, contract, seed=seed, model=model)
    fitting, apart = feed.split_by_group(count, seed, fewest=FEWEST_APART)
    return SingleSamples(fitting=fitting, apart=apart, seed=seed)
