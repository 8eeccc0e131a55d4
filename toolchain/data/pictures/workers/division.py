"""Divides a model's samples so that no picture, or other file, both validates and calibrates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from toolchain.data.listing import subset
from toolchain.data.pictures.requests import CALIBRATION, VALIDATION, KeepApart
from toolchain.data.pictures.workers.clips import in_clips
from toolchain.data.pictures.workers.copies import ImageFile, find_copies
from toolchain.data.pictures.workers.grouping import Groups, groups_of
from toolchain.data.workers.sound_copies import RecordedFile, find_sound_copies
from toolchain.errors import BuildError
from toolchain.records.dataset import FEWEST_TO_CALIBRATE, FEWEST_TO_VALIDATE, DatasetIndex, Sample

FEWEST_TO_DIVIDE = 3
ENOUGH_TO_CALIBRATE = 100
ENOUGH_TO_VALIDATE = 30  # groups, for a gate with labels not to be undecided
FEWEST_TO_DECIDE = 16  # and for one without


def keep_apart(out: Path, request: KeepApart) -> str:
    indexes = {use: DatasetIndex.read(path) for use, path in request.indexes.items()}
    groups: dict[str, list[Groups]]
    has_clips = request.has_clips and all(index.image_files for index in indexes.values())
    if has_clips:  # neighbouring frames are alike, and none may be left out for that
        indexes = {use: in_clips(index) for use, index in indexes.items()}
        groups = {use: [(each.group,) for each in index.samples] for use, index in indexes.items()}
    else:
        originals = find_copies({use: _image_files(use, index, request.images) for use, index in indexes.items()})
        originals |= find_sound_copies(_sound_files(indexes, request.sounds))
        groups = groups_of({use: index.samples for use, index in indexes.items()}, originals)

    if VALIDATION in indexes:
        validating = _validating(validation=groups[VALIDATION], calibration=groups.get(CALIBRATION, []))
    else:
        indexes[VALIDATION] = indexes[CALIBRATION]
        groups[VALIDATION] = groups[CALIBRATION]
        validating = _held_apart(indexes[CALIBRATION], groups[CALIBRATION], request.datasets[CALIBRATION])

    counts = []
    for use, index in indexes.items():
        # A row with files on both sides is left out of both.
        belongs = validating.issuperset if use == VALIDATION else validating.isdisjoint
        kept = [at for at, own in enumerate(groups[use]) if belongs(own)]
        if not kept:
            raise _nothing_left(use, index, request.datasets[use])
        samples = [index.samples[at] for at in kept]
        if use == VALIDATION and not has_clips:
            samples = _with_copies_marked(samples, [groups[use][at] for at in kept])
        replace(index, samples=samples).write(out / f"{use}.json")
        share = "" if len(kept) == len(index.samples) else f" of {len(index.samples):,}"
        counts.append(f"{len(kept):,}{share} for {use}")
    return ", ".join(counts)


def _image_files(use: str, index: DatasetIndex, images: Mapping[str, Path]) -> list[ImageFile]:
    return [
        ImageFile(sha256=each.sha256, path=images[f"{use}/{each.file}"], bits=each.bits) for each in index.image_files
    ]


def _sound_files(indexes: Mapping[str, DatasetIndex], sounds: Mapping[str, Path]) -> list[RecordedFile]:
    return [
        RecordedFile(sha256=each.sha256, path=sounds[f"{use}/{each.file}"], seconds=each.seconds or 0.0)
        for use, index in indexes.items()
        for each in index.sound_files
    ]


def _noun_for(index: DatasetIndex) -> str:
    if index.kind == "sounds":
        return "recording"
    if index.samples[0].clip:
        return "clip"
    return "picture" if index.kind == "images" else "sample"


def _nothing_left(use: str, index: DatasetIndex, dataset: str) -> BuildError:
    noun = _noun_for(index)
    other = CALIBRATION if use == VALIDATION else VALIDATION
    problem = "has a file that is also" if index.columns else "is also"
    return BuildError(
        f"Every {noun} of the {use} set {dataset!r} {problem} in the {other} set.",
        f"Give it other {noun}s, so that the gate judges what the quantizer has not seen.",
    )


def _held_apart(index: DatasetIndex, groups: Sequence[Groups], dataset: str) -> set[str]:
    """Chooses a third of a calibration set's groups to validate, or more where a gate needs them.

    That is up to half, or up to two thirds of recordings, since each of those calibrates with many windows.
    """
    # A group is chosen by the name of its first sample, so that an edit to one file moves no other to another set.
    names: dict[str, str] = {}
    for sample, own in zip(index.samples, groups, strict=True):
        if len(set(own)) == 1:
            names.setdefault(own[0], sample.name)
    by_name = {name: group for group, name in names.items()}
    count = len(by_name)
    if count < FEWEST_TO_DIVIDE:
        raise BuildError(
            f"The dataset {dataset!r} has too few different {_noun_for(index)}s to both calibrate and validate.",
            "Add some, or give the model a `validation` set.",
        )
    most = 2 * count // 3 if index.kind == "sounds" else count // 2
    wanted = ENOUGH_TO_VALIDATE if most >= FEWEST_TO_DECIDE else FEWEST_TO_VALIDATE
    held = max(count // 3, min(wanted, most))
    return {by_name[name] for name in subset(by_name, held, "held apart")}


def _validating(*, validation: Sequence[Groups], calibration: Sequence[Groups]) -> set[str]:
    """Returns the groups that validate. One that is in both sets does, unless calibration would then have too few."""
    validating = {group for own in validation for group in own}
    left_to_calibrate = sum(map(validating.isdisjoint, calibration))
    if left_to_calibrate >= FEWEST_TO_CALIBRATE or left_to_calibrate >= len(calibration) / 2:
        return validating
    shared = sorted(validating.intersection(group for own in calibration for group in own))
    given_up = min(len(validating) // 2, ENOUGH_TO_CALIBRATE)
    return validating.difference(subset(shared, given_up, "given up"))


def _with_copies_marked(samples: Iterable[Sample], groups: Iterable[Groups]) -> list[Sample]:
    """Names the first sample of each group in its other samples."""
    first: dict[str, str] = {}
    marked = []
    for sample, own in zip(samples, groups, strict=True):
        original = first.setdefault(own[0], sample.sha256)
        marked.append(sample if original == sample.sha256 else replace(sample, copy_of=original))
    return marked
