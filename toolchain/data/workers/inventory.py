"""A dataset's index.json: its samples, each proved readable. Needs no toolchain."""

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
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.sources.archives import unpack

SMALLEST_CROP = 0.4  # of the shorter side
DOUBTFUL_BITS = 14


def unpack_dataset(out: Path, request: Unpack) -> str:
    ((name, path),) = request.archive.items()
    unpack(path, name, out, request.member)
    return f"{sum(each.is_file() for each in out.rglob('*')):,} files"


def check_images(out: Path, request: CheckImages) -> str:
    images = request.image
    crops = request.crops
    samples = list[Sample]()
    peaks = dict[str, int]()
    for name, path in tracked(images.items(), "checking images", len(images)):
        width, height, peak = check(path, title_of(name, path))
        sample = Sample(name, name, sha256_of(path), (width, height), None if peak is None else request.bits)
        if peak is not None:
            peaks[title_of(name, path)] = peak
        dice = random.Random(os.fsencode(f"{request.seed}/{name}"))
        samples += [replace(sample, crop=_crop(width, height, dice)) for _ in range(crops)] if crops else [sample]
    if peaks:
        _check_range(peaks, request.bits)
    DatasetIndex("images", samples).save(out)
    return f"{len(images):,} images" + (f", {len(samples):,} crops" if crops else "")


def _check_range(peaks: Mapping[str, int], bits: int | None) -> None:
    """Depth, thermal and industrial cameras fill only the low bits of a 16-bit file."""
    brightest = max(peaks, key=peaks.__getitem__)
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


def _crop(width: int, height: int, dice: random.Random) -> tuple[int, int, int, int]:
    """Only random() is promised to give the same numbers in every Python."""
    side = max(1, round(min(width, height) * (SMALLEST_CROP + (1 - SMALLEST_CROP) * dice.random())))
    left, top = (int((extent - side + 1) * dice.random()) for extent in (width, height))
    return left, top, left + side, top + side
