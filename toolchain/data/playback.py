"""Which part of each recording a model hears, and how loud.

A model meets quieter and louder sound than a dataset has. So calibration hears its recordings at several volumes, and
the gate hears each one twice. Hours of sound would fill the disk, so a long recording gives only an excerpt.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from toolchain.records.contract import Contract
from toolchain.records.dataset import QUIET, Sample
from toolchain.records.sound import Sound

# Calibration's recordings take these in turn. None is louder than full scale.
CALIBRATION_GAINS = (1.0, QUIET, 4.0, 1.0, 0.3, 0.03)
SILENCE_SECONDS = 1.0

# Past these, the longest recordings of a set are shortened. The gate's count for each of its two volumes.
MOST_CALIBRATION_WINDOWS = 8_000
MOST_VALIDATION_WINDOWS = 30_000
MOST_BYTES = 2**30
SHORTEST_EXCERPT = 10.0  # seconds, however many recordings there are
BYTES_PER_VALUE = 4

# Calibration runs a model several times on each window. A large one, whose windows are long, gets few.
MOST_CALIBRATION_MACS = 6e11
FEWEST_CALIBRATION_WINDOWS = 16


def as_played(samples: Sequence[Sample], use: str, contract: Contract, *, macs: int = 0) -> list[Sample]:
    """Returns the samples with their gains and excerpts. The gate's quiet copies follow all the others, in order."""
    sound = contract.sound
    assert sound
    windows_that_fit = MOST_BYTES // bytes_of_a_window(contract)
    if use == "calibration":
        affordable = max(int(MOST_CALIBRATION_MACS / max(macs, 1)), FEWEST_CALIBRATION_WINDOWS)
        most_windows = min(MOST_CALIBRATION_WINDOWS, windows_that_fit, affordable)
        played = _shortened(_at_several_volumes(_at_most(affordable, samples)), sound, most_windows)
        return [*played, _silence(played[0])]
    played = _shortened(samples, sound, min(MOST_VALIDATION_WINDOWS, windows_that_fit))
    return played + [replace(each, gain=QUIET) for each in played]


def bytes_of_a_window(contract: Contract) -> int:
    """Returns the room that one window's inputs and outputs take on disk."""
    return BYTES_PER_VALUE * (sum(math.prod(each.shape) for each in contract.inputs) + contract.output_values)


def windows_in(sample: Sample, sound: Sound) -> int:
    """Estimates how many windows a recording gives. Resampling may make it one more or fewer."""
    hops = max(0.0, sample.played_seconds * sound.rate - sound.window) / sound.hop
    return 1 + (math.ceil(hops) if sound.pads_last else math.floor(hops))


def _at_most(count: int, samples: Sequence[Sample]) -> list[Sample]:
    """Picks recordings by their content, and keeps their order."""
    by_content = sorted(range(len(samples)), key=lambda at: samples[at].sha256)
    return [samples[at] for at in sorted(by_content[:count])]


def _at_several_volumes(samples: Sequence[Sample]) -> list[Sample]:
    """Deals out the gains in an order that follows from the files' content. Few recordings are heard several times."""
    rounds = math.ceil(len(CALIBRATION_GAINS) / len(samples))
    order = sorted(range(len(samples)), key=lambda at: samples[at].sha256)
    dealt = sorted(zip(order * rounds, cycle(CALIBRATION_GAINS), strict=False))
    return [_amplified(samples[at], gain) for at, gain in dealt]


def _amplified(sample: Sample, gain: float) -> Sample:
    peak = max(each.peak or 0.0 for each in sample.files)
    if gain > 1 and peak:
        gain = max(1.0, min(gain, math.floor(100 / peak) / 100))
    return sample if gain == 1 else replace(sample, gain=gain)


def _silence(sample: Sample) -> Sample:
    return replace(sample, gain=0.0, excerpt=(0.0, min(SILENCE_SECONDS, sample.duration)))


def _shortened(samples: Sequence[Sample], sound: Sound, most_windows: int) -> list[Sample]:
    """Cuts the longest recordings to one length, at which the set has about `most_windows`."""
    lengths = sorted(windows_in(each, sound) for each in samples)
    left = most_windows
    for position, length in enumerate(lengths):
        share = left // (len(lengths) - position)
        if length > share:
            seconds = (sound.window + max(share - 1, 0) * sound.hop) / sound.rate
            return [_excerpt(each, max(seconds, SHORTEST_EXCERPT)) for each in samples]
        left -= length
    return list(samples)


def _excerpt(sample: Sample, seconds: float) -> Sample:
    """Takes a stretch whose place follows from the file's content, since recordings often start with silence."""
    spare = sample.duration - seconds
    if spare <= 0:
        return sample
    start = float(math.floor(spare * random.Random(f"{sample.sha256}/{sample.gain}").random()))
    return replace(sample, excerpt=(start, start + seconds))
