"""A dataset's index.json: its samples, each proved readable. Needs no toolchain."""

import os
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.data.images import checked_size, title_of
from toolchain.data.listing import subset
from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import tracked, warn
from toolchain.errors import BuildError, some

SMALLEST_CROP = 0.4  # of the shorter side


def check_images(out: Path, image: Mapping[str, Path], crops: int | None, seed: int) -> str:
    samples: list[dict[str, Any]] = []
    for name, path in tracked(image.items(), "checking images", len(image)):
        width, height = checked_size(path, title_of(name, path))
        sample = {"name": name, "file": name, "width": width, "height": height, "sha256": sha256_of(path)}
        dice = random.Random(os.fsencode(f"{seed}/{name}"))
        samples += [sample | {"crop": _crop(width, height, dice)} for _ in range(crops)] if crops else [sample]
    write_json(out / "index.json", {"kind": "images", "samples": samples}, indent=None)
    return f"{len(image):,} images" + (f", {len(samples):,} crops" if crops else "")


def hold_apart(out: Path, index: Path, dataset: str) -> str:
    """Splits by name, so that crops of one image stay on one side."""
    whole = read_json(index)
    names = list(dict.fromkeys(sample["name"] for sample in whole["samples"]))
    if len(names) < 3:
        raise BuildError(
            f"The dataset {dataset!r} is too small to both calibrate and validate.",
            "Add images, or give the model a `validation` set.",
        )
    apart = set(subset(names, len(names) // 3, "held apart"))
    for part, wanted in (("calibration", False), ("validation", True)):
        samples = [sample for sample in whole["samples"] if (sample["name"] in apart) == wanted]
        write_json(out / f"{part}.json", whole | {"samples": samples}, indent=None)
    return f"{len(apart):,} of {len(names):,} held apart for validation"


def compare(out: Path, validation: Path, others: Mapping[str, Path], dataset: str) -> None:
    """Warns of validation samples that the quantizer has also seen, under any name."""
    checked = {sample["sha256"]: sample["name"] for sample in read_json(validation)["samples"]}
    shared = {}
    for name, index in others.items():
        seen = {sample["sha256"] for sample in read_json(index)["samples"]}
        if both := [title for digest, title in checked.items() if digest in seen]:
            shared[name] = both
            warn(
                f"The validation set {dataset!r} shares {len(both)} of its {len(checked)} images with the {name} set "
                f"({some(both)}), so int8 may score better here than in use."
            )
    write_json(out / "shared.json", shared)


def _crop(width: int, height: int, dice: random.Random) -> list[int]:
    """Only random() is promised to give the same numbers in every Python."""
    side = max(1, round(min(width, height) * (SMALLEST_CROP + (1 - SMALLEST_CROP) * dice.random())))
    left, top = (int((extent - side + 1) * dice.random()) for extent in (width, height))
    return [left, top, left + side, top + side]
