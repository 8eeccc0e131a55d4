"""Divides a model's samples so that no picture both validates and calibrates."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from toolchain.data.listing import subset
from toolchain.data.pictures.requests import CALIBRATION, VALIDATION, KeepApart
from toolchain.data.pictures.workers.copies import ImageFile, find_copies
from toolchain.errors import BuildError
from toolchain.records.dataset import FEWEST_TO_CALIBRATE, FEWEST_TO_VALIDATE, DatasetIndex, Sample

FEWEST_TO_DIVIDE = 3
ENOUGH_TO_CALIBRATE = 100
ENOUGH_TO_VALIDATE = 30  # pictures, for a gate with labels not to be undecided
FEWEST_TO_DECIDE = 16  # and for one without


def keep_apart(out: Path, request: KeepApart) -> str:
    indexes = {use: DatasetIndex.read(path) for use, path in request.indexes.items()}
    originals = find_copies({use: _image_files(use, index, request.images) for use, index in indexes.items()})

    def pictures_of(use: str) -> list[str]:
        return [originals.get(each.sha256, each.sha256) for each in indexes[use].samples]

    if VALIDATION in indexes:
        validating = _validating(
            validation=pictures_of(VALIDATION), calibration=pictures_of(CALIBRATION) if CALIBRATION in indexes else []
        )
    else:
        indexes[VALIDATION] = indexes[CALIBRATION]
        validating = _held_apart(_named(indexes[CALIBRATION].samples, pictures_of(CALIBRATION)), request)

    counts = []
    for use, index in indexes.items():
        pictures = pictures_of(use)
        kept = [at for at, picture in enumerate(pictures) if (picture in validating) == (use == VALIDATION)]
        if not kept:
            raise BuildError(
                f"Every picture of the {use} set {request.datasets[use]!r} is also in the validation set.",
                f"Give it other pictures, so that the gate judges what {use} has not seen.",
            )
        samples = [index.samples[at] for at in kept]
        if use == VALIDATION:
            samples = _with_copies_marked(samples, [pictures[at] for at in kept])
        replace(index, samples=samples).write(out / f"{use}.json")
        share = "" if len(kept) == len(pictures) else f" of {len(pictures):,}"
        counts.append(f"{len(kept):,}{share} for {use}")
    return ", ".join(counts)


def _image_files(use: str, index: DatasetIndex, images: Mapping[str, Path]) -> list[ImageFile]:
    if index.kind != "images":
        return []
    return [ImageFile(sha256=each.sha256, path=images[f"{use}/{each.file}"], bits=each.bits) for each in index.samples]


def _named(samples: list[Sample], pictures: list[str]) -> dict[str, str]:
    """Each picture by the name of its first sample, so that an edit to one file moves no other to another set."""
    names: dict[str, str] = {}
    for sample, picture in zip(samples, pictures, strict=True):
        names.setdefault(picture, sample.name)
    return {name: picture for picture, name in names.items()}


def _held_apart(pictures: Mapping[str, str], request: KeepApart) -> set[str]:
    """Chooses a third of a calibration set's pictures to validate, or up to half where a gate needs them."""
    count = len(pictures)
    if count < FEWEST_TO_DIVIDE:
        raise BuildError(
            f"The dataset {request.datasets[CALIBRATION]!r} has too few different pictures "
            "to both calibrate and validate.",
            "Add images, or give the model a `validation` set.",
        )
    half = count // 2
    wanted = ENOUGH_TO_VALIDATE if half >= FEWEST_TO_DECIDE else FEWEST_TO_VALIDATE
    return {pictures[name] for name in subset(pictures, max(count // 3, min(wanted, half)), "held apart")}


def _validating(*, validation: list[str], calibration: list[str]) -> set[str]:
    """The pictures that validate. One that is in both sets does, unless calibration would then have too few."""
    validating = set(validation)
    own = sum(each not in validating for each in calibration)
    shared = sorted(validating.intersection(calibration))
    if own >= FEWEST_TO_CALIBRATE or own >= len(calibration) / 2:
        return validating
    given_up = min(len(validating) // 2, ENOUGH_TO_CALIBRATE)
    return validating.difference(subset(shared, given_up, "given up"))


def _with_copies_marked(samples: Iterable[Sample], pictures: Iterable[str]) -> list[Sample]:
    """Names the first file of each picture in its other files."""
    first: dict[str, str] = {}
    marked = []
    for sample, picture in zip(samples, pictures, strict=True):
        original = first.setdefault(picture, sample.sha256)
        marked.append(sample if original == sample.sha256 else replace(sample, copy_of=original))
    return marked
