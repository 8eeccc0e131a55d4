"""Unpacks a dataset, and writes the index of one whose samples are images. Needs no toolchain."""

import os
import random
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from toolchain.data.requests import CheckImages, Unpack
from toolchain.data.workers.images import check, title_of
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.dataset import DatasetIndex, Sample, SampleFile
from toolchain.sources.archives import unpack

SMALLEST_CROP = 0.4  # of the shorter side
DOUBTFUL_BITS = 14


def unpack_dataset(out: Path, request: Unpack) -> str:
    ((name, path),) = request.archive.items()
    unpack(path, name, out, request.member)
    return f"{sum(each.is_file() for each in out.rglob('*')):,} files"


def check_images(out: Path, request: CheckImages) -> str:
    images = request.image
    inspector = ImageInspector(request.bits)
    samples = []
    for name, path in tracked(images.items(), "checking images", len(images)):
        file = inspector.inspect(name, path)
        sample = Sample(name=name, file=name, sha256=file.sha256, size=file.size, bits=file.bits)
        samples += cropped(sample, count=request.crops, seed=request.seed)
    inspector.finish()
    DatasetIndex(kind="images", samples=samples).save(out)
    return f"{len(images):,} images" + (f", {len(samples):,} crops" if request.crops else "")


class ImageInspector:
    """Proves that images decode, and that the dataset's `bits` suits those with 16."""

    def __init__(self, bits: int | None) -> None:
        self._bits = bits
        self._peaks: dict[str, int] = {}  # of the 16-bit files, by their titles

    def inspect(self, name: str, path: Path) -> SampleFile:
        title = title_of(name, path)
        checked = check(path, title)
        if checked.peak is not None:
            self._peaks[title] = checked.peak
        return SampleFile(
            file=name,
            sha256=sha256_of(path),
            size=(checked.width, checked.height),
            bits=None if checked.peak is None else self._bits,
        )

    def finish(self) -> None:
        if self._peaks:
            _check_range(self._peaks, self._bits)


def _check_range(peaks: Mapping[str, int], bits: int | None) -> None:
    """Refuses a `bits` that the files do not fit. Depth, thermal and industrial cameras fill only the low bits."""
    brightest = max(peaks, key=lambda title: peaks[title])
    used = max(peaks[brightest].bit_length(), 8)
    if bits and used > bits:
        raise BuildError(f"{brightest} uses {used} bits, but its dataset has `bits = {bits}`.", "Raise `bits`.")
    if not bits and used <= DOUBTFUL_BITS:
        raise BuildError(
            f"{brightest} and the dataset's other 16-bit images use only {used} bits of their range, "
            "so they would be nearly black.",
            f"Set `bits = {used}` for the dataset, or as many as the camera has. That range becomes pixels from 0 to "
            "255, so give the model's `input.scale` for those.",
        )


def cropped(sample: Sample, *, count: int | None, seed: int) -> list[Sample]:
    """Returns so many seeded square crops of a sample, or without a count the sample itself."""
    if not count:
        return [sample]
    assert sample.size
    dice = random.Random(os.fsencode(f"{seed}/{sample.name}"))
    return [replace(sample, crop=_crop(sample.size, dice)) for _ in range(count)]


def _crop(size: tuple[int, int], dice: random.Random) -> tuple[int, int, int, int]:
    """Draws a square by `random()` alone, since no other method promises the same numbers in every Python."""
    width, height = size
    share = SMALLEST_CROP + (1 - SMALLEST_CROP) * dice.random()
    side = max(1, round(min(width, height) * share))
    left = int((width - side + 1) * dice.random())
    top = int((height - side + 1) * dice.random())
    return left, top, left + side, top + side
