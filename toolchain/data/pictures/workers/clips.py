"""Takes each folder of images for a clip, whose frames a model with state is fed in order."""

import hashlib
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from toolchain.records.dataset import DatasetIndex, Sample


def in_clips(index: DatasetIndex) -> DatasetIndex:
    """Puts the frames of each clip together and in order, and makes them one group, which equal clips share."""
    clips = defaultdict(list)
    for sample in index.samples:
        clips[str(PurePosixPath(sample.file).parent)].append(sample)
    samples: list[Sample] = []
    for folder, unordered in clips.items():
        frames = sorted(unordered, key=lambda frame: _by_numbers(frame.file))
        group = hashlib.sha256(" ".join(frame.sha256 for frame in frames).encode()).hexdigest()
        samples += [replace(frame, clip=folder, copy_of=group) for frame in frames]
    return replace(index, samples=samples)


def _by_numbers(name: str) -> list[tuple[str, int]]:
    """Gives the key by which frame9 comes before frame10."""
    return [(text.casefold(), int(digits or 0)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]
