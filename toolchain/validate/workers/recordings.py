"""The recordings of a validation set: their rows, their volume, and the time and labels of each window."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.dataset import DatasetIndex, Labels, Sample
from toolchain.records.files import REFERENCE, EvalFiles
from toolchain.records.sound import Sound

AT_LOW_VOLUME = "at a tenth of the volume"
LEAST_OVERLAP = 0.5  # of a window or of a span, whichever is shorter, for the window to have the span's label


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A sample that takes several rows of outputs: windows of sound, the steps of a sequence, or frames."""

    sample: Sample
    rows: range
    label: Any  # None in a dataset without labels
    sound: Sound | None

    @property
    def is_quiet(self) -> bool:
        """Whether it is the quiet copy of another."""
        return self.sample.gain is not None

    @property
    def starts(self) -> Array:
        """When each window starts, in seconds from the start of its file. Without sound, the number of each step."""
        steps = np.arange(len(self.rows))
        if self.sound is None:
            return steps
        first = self.sample.excerpt[0] if self.sample.excerpt else 0.0
        return np.asarray(first + steps * self.sound.hop / self.sound.rate)

    @property
    def ends(self) -> Array:
        """When each window's sound ends."""
        if self.sound is None:
            return self.starts + 1
        return np.asarray(np.minimum(self.starts + self.sound.window / self.sound.rate, self.sample.duration))

    def titles(self) -> list[str]:
        """Names each of its rows for people."""
        title = f"{self.sample.name}, {AT_LOW_VOLUME}" if self.is_quiet else self.sample.name
        if len(self.rows) == 1:
            return [title]
        if self.sound is None:
            return [f"{title}, step {step}" for step in self.starts]
        return [f"{title}, from {start:.2f} s" for start in self.starts]

    def spans_of_windows(self) -> list[list[Any]]:
        """Returns the labels of the spans of time that lie in each window, the longest first."""
        starts = self.starts
        ends = self.ends
        overlaps: list[dict[Any, float]] = [{} for _ in self.rows]
        for start, end, label in self.label:
            shared = np.minimum(ends, end) - np.maximum(starts, start)
            needed = LEAST_OVERLAP * np.minimum(ends - starts, end - start)
            for at in np.flatnonzero(shared >= needed):
                overlaps[at][label] = overlaps[at].get(label, 0.0) + shared[at]
        return [sorted(each, key=each.__getitem__, reverse=True) for each in overlaps]


def recordings_of(data: EvalFiles) -> list[Recording] | None:
    """Returns a dataset's recordings in the order of their rows, or None if its samples are no recordings."""
    lengths = TensorFile(data[REFERENCE]).recordings
    if lengths is None:
        return None
    samples = DatasetIndex.load(data).samples
    labels = Labels.find(data)
    each_label: Sequence[Any] = labels.labels if labels else [None] * len(samples)
    sound = data.contract.sound
    return [
        Recording(sample=sample, rows=range(end - length, end), label=label, sound=sound)
        for sample, length, end, label in zip(samples, lengths, accumulate(lengths), each_label, strict=True)
    ]
