"""Finds the sound files that hold one recording: in another format, or at another rate, depth or volume.

Equal lengths and a rough spectrogram only propose pairs. A pair counts if its waveforms agree, also in their faint
parts, so two recordings of one steady tone stay different.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soxr

from toolchain.board.arrays import Array
from toolchain.board.sound_files import SoundFile
from toolchain.engine.worker import tracked

RATE = 4000  # at which files are compared. Every codec keeps the sound below half of it
COMPARED_SECONDS = 20.0
SLACK = 0.15  # seconds that an encoder may add at the ends
SLICES = 8  # of time, and of frequency, in a rough spectrogram
LIKE_OUTLINE = 0.95  # the cosine between those of a copy and its original
NEAREST = 3  # files, whose waveforms are then compared
OVERSAMPLING = 4  # of a correlation, since a delay need not be whole samples
SAME_WAVEFORM = 0.85  # the correlation of the waveforms
SAME_DETAIL = 0.5  # and that with all frequencies made equally loud


@dataclass(frozen=True, kw_only=True)
class RecordedFile:
    sha256: str
    path: Path
    seconds: float


def find_sound_copies(given: Sequence[RecordedFile]) -> dict[str, str]:
    """Maps the SHA-256 of each copy to that of one file which stands for all that hold its recording."""
    files = _of_like_lengths(given)
    lengths = np.array([each.seconds for each in files])
    outlines = np.empty((len(files), SLICES**2))
    originals: dict[str, str] = {}
    for at, file in enumerate(tracked(files, "comparing recordings", len(files))):
        outlines[at] = _outline(_start_of(file))
        first = int(np.searchsorted(lengths, file.seconds - SLACK))
        cosines = outlines[first:at] @ outlines[at]
        for nearest in np.argsort(-cosines, kind="stable")[:NEAREST]:
            other = files[first + nearest]
            if cosines[nearest] >= LIKE_OUTLINE and _sound_the_same(_start_of(file), _start_of(other)):
                originals[file.sha256] = originals.get(other.sha256, other.sha256)
                break
    return originals


def _of_like_lengths(given: Sequence[RecordedFile]) -> list[RecordedFile]:
    """Returns the different files that are about as long as another, the shortest first."""
    different = {each.sha256: each for each in given}
    files = sorted(different.values(), key=lambda each: (each.seconds, each.sha256))
    gaps = np.diff([-np.inf, *(each.seconds for each in files), np.inf])
    return [each for at, each in enumerate(files) if min(gaps[at], gaps[at + 1]) <= SLACK]


@lru_cache(256)
def _start_of(file: RecordedFile) -> Array:
    """Returns a file's first seconds in mono, without an offset."""
    sound = SoundFile(file.path)
    blocks = [each.mean(axis=1) for each in sound.blocks((0.0, min(file.seconds, COMPARED_SECONDS)))]
    samples: Array = soxr.resample(np.concatenate(blocks), sound.rate, RATE)
    samples = np.pad(samples, (0, max(0, 2 * SLICES**2 - len(samples))))  # so that no cell of its outline is empty
    return np.asarray(samples - samples.mean())


def _outline(samples: Array) -> Array:
    """Returns a rough spectrogram, as a vector of length 1."""
    cells = []
    for piece in np.array_split(samples, SLICES):
        power = np.abs(np.fft.rfft(piece)) ** 2
        cells += [band.sum() for band in np.array_split(power, SLICES)]
    return np.asarray(np.sqrt(np.array(cells) / max(sum(cells), 1e-30)))


def _sound_the_same(one: Array, other: Array) -> bool:
    # Abrupt ends would spread a loud tone over all frequencies, and drown the faint parts.
    one = one * np.hanning(len(one))
    other = other * np.hanning(len(other))
    size = 2 ** (max(len(one), len(other)) + round(SLACK * RATE)).bit_length()
    cross = np.fft.rfft(one, size) * np.fft.rfft(other, size).conj()

    def by_delay(spectrum: Array) -> Array:
        correlation = np.abs(np.fft.irfft(spectrum, OVERSAMPLING * size)) * OVERSAMPLING
        reach = round(SLACK * RATE * OVERSAMPLING)
        return np.concatenate([correlation[:reach], correlation[-reach:]])

    of_detail = by_delay(cross / np.abs(cross).clip(min=1e-30))
    delay = of_detail.argmax()
    of_waveform = by_delay(cross)[delay] / (np.linalg.norm(one) * np.linalg.norm(other))
    return bool(of_waveform >= SAME_WAVEFORM and of_detail[delay] >= SAME_DETAIL)
