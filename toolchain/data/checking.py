"""Plans the step that proves a dataset's files readable, and writes its index."""

from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data.listing import subset
from toolchain.data.requests import CheckArrays, CheckFiles, CheckImages, CheckTexts
from toolchain.data.rows import SampleFiles
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Step
from toolchain.errors import BuildError
from toolchain.records.dataset import MOST_CROPS
from toolchain.sources.environments import BASE


def plan_check(name: str, settings: Dataset, samples: SampleFiles, root: Path, *, texts: Path | None) -> Step:
    """Returns the step. `texts` has those of a dataset of rows."""
    rows = {each: samples.rows[each] for each in subset(samples.rows, settings.limit, settings.seed)}
    files = {file: samples.files[file] for row in rows.values() for file in row}
    kinds = [each.kind for each in samples.columns]
    if settings.crops:
        _check_crops(name, count=len(rows) * settings.crops, are_images=set(kinds) == {"images"})
    crop_seed = settings.seed if settings.crops else 0  # a seed that has no effect stays out of the key
    if kinds == ["images"]:
        return CheckImages(image=files, crops=settings.crops, seed=crop_seed, bits=settings.bits).step(HOST)

    if kinds == ["texts"]:
        return CheckTexts(
            text=files,
            stacked=len(samples.files) == 1,
            columns=settings.columns,
            limit=settings.limit,
            seed=settings.seed,
        ).step(HOST)

    code = code_files(root, settings.loader)
    if kinds == ["arrays"]:
        return CheckArrays(
            array=files,
            stacked=len(samples.files) == 1 and not settings.loader,
            limit=settings.limit,
            seed=settings.seed,
            loader=settings.loader,
            code=code,
        ).step(BASE)
    return CheckFiles(
        file=files,
        columns=samples.columns,
        rows=rows,
        texts=texts,
        crops=settings.crops,
        seed=crop_seed,
        bits=settings.bits,
        loader=settings.loader,
        code=code,
    ).step(BASE)


def _check_crops(name: str, *, count: int, are_images: bool) -> None:
    if not are_images:
        raise BuildError(f"models.toml: datasets.{name}.crops is only for image files.", "Remove it.")
    if count > MOST_CROPS:
        raise BuildError(
            f"models.toml: datasets.{name}.crops would make over {MOST_CROPS:,} samples.",
            "Lower it: a few hundred samples are enough to calibrate.",
        )
